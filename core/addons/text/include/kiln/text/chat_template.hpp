#pragma once

#include <memory>

#include "kiln/base/json.hpp"

namespace kiln::detail::jinja {
struct Statement;
}

namespace kiln::text {

/// One turn of a chat.
struct Message {
  std::string role;     ///< "system", "user" or "assistant".
  std::string content;  ///< What was said.
  /// Further members that a template may read, such as "tool_calls".
  Json more = Json::object();
};

/// The messages of a JSON file that holds an array of `{"role", "content"}`.
std::vector<Message> read_messages(const std::string& path);

/// A model's Jinja template, which lays a chat out as the text that the model was trained on. It runs as in
/// transformers' `apply_chat_template`, and reaches nothing but the variables that it is given and the date.
class ChatTemplate {
 public:
  /// Throws, with the line, if `source` is no Jinja or uses a tag that Kiln does not implement.
  explicit ChatTemplate(std::string_view source);

  /// The prompt that asks for the assistant's answer to `messages`. `variables` are what else the template may read,
  /// such as "bos_token", "tools" or "add_generation_prompt". Throws what the template raises.
  std::string render(const std::vector<Message>& messages, const Json& variables = Json::object()) const;

 private:
  std::shared_ptr<const std::vector<detail::jinja::Statement>> statements_;
};

}  // namespace kiln::text

namespace kiln::detail {
/// The messages in a JSON array.
std::vector<kiln::text::Message> messages_in(const Json& array);
}  // namespace kiln::detail
