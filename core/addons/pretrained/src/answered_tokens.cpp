#include "kiln/pretrained/answered_tokens.hpp"

#include "chat_layout.hpp"
#include "generation_settings.hpp"
#include "kiln/pretrained/registry.hpp"

namespace kiln::pretrained {
namespace {

using Sample = text::AnsweredTokens::Sample;

/// A text's tokens, and for each its own id if it is part of an answer, or else `default_ignore_index`.
struct MarkedTokens {
  text::Tokens ids;
  text::Tokens labels;

  void add_answer(const text::Tokens& answer) {
    labels.resize(ids.size(), default_ignore_index);
    ids.insert(ids.end(), answer.begin(), answer.end());
    labels.insert(labels.end(), answer.begin(), answer.end());
  }
};

std::size_t shared_length(const auto& a, const auto& b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

bool has_target(const Sample& sample) {
  return std::ranges::count(sample.target, default_ignore_index) < std::ssize(sample.target);
}

/// What ends a completion: the tokenizer's end token, or else the first of the model's.
std::int64_t end_token_of(const Files& files, const text::Tokenizer& tokenizer) {
  if (const Json* name = tokenizer.special_tokens().find("eos_token")) return tokenizer.id_of(name->string()).value();
  const text::Tokens ends = detail::GenerationSettings(files, files.config()).end_tokens();
  detail::require(!ends.empty(), "{} has no end token, which a completion needs", files.name());
  return ends[0];
}

class InstructionEncoder {
 public:
  /// It reads only what the `instructions` need, since a model may lack a template or an end token.
  InstructionEncoder(const Files& files, const text::Instructions& instructions)
      : tokenizer_(files.tokenizer()), has_encoder_(architecture_of(files.config()).is_encoder_decoder()) {
    if (has_encoder_) return;
    for (const text::Instruction& each : instructions.all) {
      if (each.messages.empty() && !end_token_) end_token_ = end_token_of(files, tokenizer_);
      if (!each.messages.empty() && !layout_)
        detail::in_context(files.name(), [&] { layout_.emplace(files, tokenizer_); });
    }
  }

  std::vector<Sample> encode(const text::Instruction& instruction) const {
    const bool is_chat = !instruction.messages.empty();
    if (has_encoder_) {
      detail::require(!is_chat, "an encoder-decoder learns from a 'prompt' and a 'completion', and has no chats");
      return {{tokenizer_.encode(instruction.prompt), tokenizer_.encode(instruction.completion)}};
    }
    std::vector<Sample> samples;
    for (const auto& [ids, labels] : is_chat ? marked_chat(instruction) : std::vector{marked_completion(instruction)})
      samples.push_back({{ids.begin(), ids.end() - 1}, {labels.begin() + 1, labels.end()}});
    return samples;
  }

 private:
  /// The prompt has the tokens that it has when the model is used, also where one would reach into the answer.
  MarkedTokens marked(const std::string& prompt, const std::string& answer, bool adds_special_tokens) const {
    const text::EncodeOptions options{.add_special_tokens = adds_special_tokens};
    MarkedTokens result{tokenizer_.encode(prompt, options), {}};
    detail::require(!result.ids.empty(), "its prompt has no tokens");
    const text::Tokens whole = tokenizer_.encode(prompt + answer, options);
    if (shared_length(result.ids, whole) == result.ids.size())
      result.add_answer({whole.begin() + std::ssize(result.ids), whole.end()});
    else
      result.add_answer(tokenizer_.encode(answer, {.add_special_tokens = false}));
    return result;
  }

  MarkedTokens marked_completion(const text::Instruction& instruction) const {
    MarkedTokens result = marked(instruction.prompt, instruction.completion, /*adds_special_tokens=*/true);
    if (result.labels.back() != end_token_) result.add_answer({end_token_.value()});
    return result;
  }

  std::string render(const std::vector<text::Message>& chat, const Json& variables, bool asks) const {
    return layout_.value().render(chat, detail::with_setting(variables, "add_generation_prompt", asks));
  }

  /// The text before the answer that ends `chat`, and that answer, unless the template then changes the earlier turns.
  std::optional<std::pair<std::string, std::string>> split_at_answer(std::vector<text::Message> chat,
                                                                     const Json& variables) const {
    const std::string answered = render(chat, variables, false);
    chat.pop_back();
    const std::string asking = render(chat, variables, true);
    // A generation prompt may begin the answer in a way that this one does not follow, as with "<think>".
    std::size_t start = shared_length(asking, answered);
    if (start < asking.size() && start < shared_length(asking, render(chat, variables, false))) return std::nullopt;
    while (start > 0 && start < answered.size() && (answered[start] & 0xC0) == 0x80) --start;  // within a character
    return std::pair(answered.substr(0, start), answered.substr(start));
  }

  /// The chat up to and with the answer in `message`.
  MarkedTokens marked_turn(const text::Instruction& instruction, std::size_t message) const {
    const auto first = instruction.messages.begin();
    const auto answer = first + static_cast<std::ptrdiff_t>(message);
    auto parts = split_at_answer({first, answer + 1}, instruction.variables);
    // Mistral's template shows the system message only while the user's turn is the last.
    if (!parts && first->role == "system" && message > 1) {
      parts = split_at_answer({first + 1, answer + 1}, instruction.variables);
      if (parts && parts->first != render({first + 1, answer}, instruction.variables, true)) parts.reset();
      if (parts) parts->first = render({first, answer}, instruction.variables, true);
    }
    detail::require(parts.has_value(),
                    "the chat template lays out the turns before message {} in another way once it follows, so its "
                    "answer cannot be told from them; write the line as a 'prompt' and a 'completion'",
                    message + 1);
    return marked(parts->first, parts->second, /*adds_special_tokens=*/false);
  }

  /// A template passes over the roles and the tool calls that it does not know.
  void require_nothing_dropped(const text::Instruction& instruction) const {
    for (std::size_t i = 0; i < instruction.messages.size(); ++i) {
      const text::Message& message = instruction.messages[i];
      const bool has_calls = detail::setting_or(message.more, "tool_calls", Json::array()) != Json::array();
      if (!has_calls && (message.role == "system" || message.role == "user" || message.role == "assistant")) continue;
      std::vector<text::Message> changed = instruction.messages;
      if (has_calls)
        changed[i].more = detail::with_setting(message.more, "tool_calls", Json());
      else
        changed[i].content += '.';
      detail::require(
          render(changed, instruction.variables, false) != render(instruction.messages, instruction.variables, false),
          "message {}: the model's chat template has no place for {}", i + 1,
          has_calls ? "tool_calls" : "the role " + message.role);
    }
  }

  /// One text has all answers, unless the template rewrites the earlier ones, as some do to drop their reasoning.
  std::vector<MarkedTokens> marked_chat(const text::Instruction& instruction) const {
    require_nothing_dropped(instruction);
    std::vector<MarkedTokens> texts;
    for (std::size_t message = 0; message < instruction.messages.size(); ++message) {
      if (!instruction.is_answer(message)) continue;
      MarkedTokens turn = marked_turn(instruction, message);
      if (!texts.empty() && shared_length(texts.back().ids, turn.ids) == texts.back().ids.size()) {
        std::ranges::copy(texts.back().labels, turn.labels.begin());
        texts.pop_back();
      }
      texts.push_back(std::move(turn));
    }
    return texts;
  }

  text::Tokenizer tokenizer_;
  bool has_encoder_;
  std::optional<detail::ChatLayout> layout_;
  std::optional<std::int64_t> end_token_;
};

/// Cuts `samples` to `context`, and drops those that then have no answer. Returns whether anything was lost.
bool cut_to(std::vector<Sample>& samples, std::int64_t context) {
  const Sample& first = samples.at(0);
  detail::require(has_target(first), "the chat template leaves its answer out");
  const auto before_answer =
      std::ranges::find_if(first.target, [](std::int64_t id) { return id != default_ignore_index; }) -
      first.target.begin() + 1;
  detail::require(before_answer <= context, "{} tokens come before its answer, so a {} of {} leaves nothing to learn",
                  before_answer, detail::option("context"), context);
  bool is_cut = false;
  for (Sample& sample : samples) {
    for (text::Tokens* part : {&sample.input, &sample.target}) {
      is_cut = is_cut || std::ssize(*part) > context;
      part->resize(std::min(part->size(), static_cast<std::size_t>(context)));
    }
  }
  std::erase_if(samples, std::not_fn(has_target));
  return is_cut;
}

}  // namespace

text::AnsweredTokens answered_tokens(const Files& files, const text::Instructions& instructions, std::int64_t context) {
  const InstructionEncoder encoder(files, instructions);
  text::AnsweredTokens all;
  for (const text::Instruction& instruction : instructions.all) {
    detail::in_context(detail::text("{}: line {}", instructions.name, instruction.line), [&] {
      std::vector<Sample> samples = encoder.encode(instruction);
      all.cut += cut_to(samples, context) ? 1 : 0;
      std::ranges::move(samples, std::back_inserter(all.samples));
    });
  }
  return all;
}

FileContents files_for_completions(const Files& files, const Json& config) {
  FileContents contents = files.files_for(config);
  text::Tokens ends = detail::GenerationSettings(files, config).end_tokens();
  const std::int64_t learned = end_token_of(files, files.tokenizer());
  if (std::ranges::count(ends, learned) > 0) return contents;
  ends.push_back(learned);
  if (const std::optional<Json> own = files.find_json("generation_config.json"))
    contents["generation_config.json"] = detail::with_setting(*own, "eos_token_id", to_json(ends)).dump() + '\n';
  else
    contents["config.json"] = config_file(detail::with_setting(config, "eos_token_id", to_json(ends)));
  return contents;
}

}  // namespace kiln::pretrained
