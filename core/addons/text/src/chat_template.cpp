#include "kiln/text/chat_template.hpp"

#include "jinja/evaluator.hpp"
#include "jinja/parser.hpp"
#include "kiln/base/settings.hpp"
#include "kiln/io/text_file.hpp"

namespace kiln::text {
namespace {

/// As in transformers, a member that is null counts as missing, and reasoning has the names that templates read.
Json message_json(const Message& message) {
  Json json = Json::object({{"role", message.role}, {"content", message.content}});
  for (const std::string& key : message.more.keys()) json = detail::with_setting(json, key, message.more.at(key));
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const Json* reasoning = detail::find_setting(message.more, name);
    if (reasoning == nullptr) continue;
    if (json.find("thinking") == nullptr) json.add("thinking", *reasoning);
    return detail::with_setting(json, "reasoning_content", *reasoning);
  }
  return json;
}

Message message_from(const Json& json) {
  Message message;
  message.role = detail::in_context("role", [&] { return json.at("role").string(); });
  if (json.find("tool_calls") != nullptr && detail::find_setting(json, "content") == nullptr)
    message.more.add("content", Json());
  else
    message.content = detail::in_context("content", [&] { return json.at("content").string(); });
  for (const std::string& key : json.keys()) {
    if (key != "role" && key != "content") message.more.add(key, json.at(key));
  }
  return message;
}

}  // namespace

std::vector<Message> read_messages(const std::string& path) {
  const std::string content = io::read_text(path);
  return detail::in_context(path, [&] { return detail::messages_in(Json::parse(content)); });
}

ChatTemplate::ChatTemplate(std::string_view source)
    : statements_(std::make_shared<const detail::jinja::Block>(
          detail::in_context("the chat template", [&] { return detail::jinja::parse(source); }))) {}

std::string ChatTemplate::render(const std::vector<Message>& messages, const Json& variables) const {
  namespace jinja = detail::jinja;
  detail::require(!messages.empty(), "a chat needs at least one message");
  detail::require_setting(variables, "continue_final_message", false);
  Json chat = Json::array();
  for (const Message& message : messages) chat.push_back(message_json(message));
  jinja::Variables all{{"tools", jinja::None()}, {"documents", jinja::None()}, {"add_generation_prompt", true}};
  for (const std::string& name : variables.keys()) all[name] = jinja::Value::from(variables.at(name));
  all["messages"] = detail::in_context("the chat", [&] { return jinja::Value::from(chat); });
  return detail::in_context("the chat template", [&] { return jinja::render(*statements_, std::move(all)); });
}

}  // namespace kiln::text

std::vector<kiln::text::Message> kiln::detail::messages_in(const Json& array) {
  require(array.type() == Json::Type::array && !array.items().empty(),
          R"(it must hold an array of messages, as in [{{"role": "user", "content": "Hello"}}])");
  std::vector<kiln::text::Message> messages;
  for (const Json& item : array.items())
    messages.push_back(
        in_context(text("message {}", messages.size() + 1), [&] { return kiln::text::message_from(item); }));
  return messages;
}
