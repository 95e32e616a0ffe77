#include "kiln/text/instructions.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "json_lines.hpp"
#include "kiln/base/settings.hpp"
#include "kiln/tensor/loss.hpp"

namespace kiln::text {
namespace {

std::vector<Message> messages_of(const Json& record, const char* field) {
  return detail::in_context(field, [&] { return detail::messages_in(record.at(field)); });
}

/// A prompt and a completion may be messages too, of which only the latter's are answers.
std::vector<Message> chat_in(const Json& record) {
  if (detail::find_setting(record, "messages") != nullptr) return messages_of(record, "messages");
  const Json* prompt = record.find("prompt");
  detail::require(prompt != nullptr && record.find("completion") != nullptr,
                  "it needs the field 'messages', or 'prompt' and 'completion', but it has '{:.400}'",
                  fmt::format("{}", fmt::join(record.keys(), "', '")));
  if (prompt->type() != Json::Type::array) return {};
  std::vector<Message> chat = messages_of(record, "prompt");
  for (Message& message : chat) message.more = detail::with_setting(message.more, "weight", 0);
  for (Message& message : messages_of(record, "completion")) chat.push_back(std::move(message));
  return chat;
}

/// Most templates write any role as it is, so an answer of "gpt" or "Assistant" would silently not be learned.
void require_usual_roles(const std::vector<Message>& messages) {
  constexpr std::array<std::string_view, 8> roles{"system",    "user",     "assistant", "tool",
                                                  "developer", "function", "ipython",   "observation"};
  for (std::size_t i = 0; i < messages.size(); ++i)
    detail::require(std::ranges::count(roles, messages[i].role) > 0,
                    "message {}: its role is '{:.40}', but must be one of {}", i + 1, messages[i].role,
                    fmt::format("{}", fmt::join(roles, ", ")));
}

Instruction instruction_in(const Json& record) {
  Instruction instruction{.messages = chat_in(record)};
  const auto system = detail::setting_or<std::string>(record, "system", "");
  if (instruction.messages.empty()) {
    detail::require(system.empty(),
                    "a prompt goes through no template, so it has no place for 'system'; use 'messages'");
    return {.prompt = detail::text_in_record(record, "prompt"),
            .completion = detail::text_in_record(record, "completion")};
  }
  require_usual_roles(instruction.messages);
  bool has_answer = false;
  for (std::size_t i = 0; i < instruction.messages.size(); ++i) has_answer = instruction.is_answer(i) || has_answer;
  detail::require(
      has_answer,
      "there is nothing to learn; that needs a message of the assistant that is not the first, and has no weight of 0");
  if (!system.empty()) {
    Message& first = instruction.messages.front();
    detail::require(first.role != "system", "it has both a field 'system' and a message of that role");
    first.more = detail::with_setting(first.more, "weight", 0);
    instruction.messages.insert(instruction.messages.begin(), {"system", system});
  }
  instruction.variables = detail::in_context("chat_template_kwargs", [&] {
    return detail::with_setting(detail::setting_or(record, "chat_template_kwargs", Json::object()), "tools",
                                detail::setting_or(record, "tools", Json()));
  });
  return instruction;
}

}  // namespace

bool Instruction::is_answer(std::size_t message) const {
  const double weight = detail::setting_or(messages.at(message).more, "weight", 1.0);
  detail::require(weight == 0 || weight == 1, "message {}: its weight is {}, but must be 0 or 1", message + 1, weight);
  // A greeting that opens the chat answers nothing.
  return message > 0 && messages[message].role == "assistant" && weight == 1;
}

Instructions Instructions::read(const std::string& path) {
  Instructions instructions{.all = {}, .name = path};
  detail::for_each_record(path, [&](const Json& record, std::int64_t line) {
    instructions.all.emplace_back(instruction_in(record)).line = line;
  });
  detail::require(instructions.size() > 0, "{}: it is empty", path);
  return instructions;
}

Instructions Instructions::subset(const std::vector<std::int64_t>& indices) const {
  return {detail::map_operand([&](std::int64_t index) { return all.at(static_cast<std::size_t>(index)); }, indices),
          name};
}

std::uint64_t Instructions::fingerprint() const {
  LabelledTexts parts;
  for (const Instruction& each : all) {
    parts.texts.insert(parts.texts.end(), {each.prompt, each.completion, each.variables.dump()});
    for (const auto& [role, content, more] : each.messages)
      parts.texts.insert(parts.texts.end(), {role, content, more.dump()});
  }
  parts.labels.resize(parts.texts.size());
  return parts.fingerprint();
}

std::int64_t AnsweredTokens::longest() const {
  std::int64_t length = 0;
  for (const Sample& sample : samples) length = std::max(length, std::ssize(sample.input));
  return length;
}

std::int64_t AnsweredTokens::answer_tokens() const {
  std::int64_t count = 0;
  for (const Sample& sample : samples)
    count += std::ssize(sample.target) - std::ranges::count(sample.target, default_ignore_index);
  return count;
}

data::Loader<data::Example> AnsweredTokens::loader(const data::LoaderOptions& options) const {
  const auto collate = [](const std::vector<Sample>& batch) {
    TensorData targets = pad(detail::map_operand([](const Sample& each) { return each.target; }, batch));
    std::ranges::replace(targets.mutable_values<std::int64_t>(), padding_id, default_ignore_index);
    return data::Example{pad(detail::map_operand([](const Sample& each) { return each.input; }, batch)), targets};
  };
  return data::Loader<data::Example>(*this, options, collate);
}

}  // namespace kiln::text
