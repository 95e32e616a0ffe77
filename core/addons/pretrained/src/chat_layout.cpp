#include "chat_layout.hpp"

#include "kiln/base/settings.hpp"

namespace kiln::detail {
namespace {

/// The template called `name`. Most models have only the "default" one.
std::optional<std::string> find_chat_template(const pretrained::Files& files, const std::string& name) {
  const bool is_default = name == "default";
  if (const auto path = files.find(is_default ? "chat_template.jinja" : "additional_chat_templates/" + name + ".jinja"))
    return io::read_file(*path, 1 << 24);
  const Json config = files.find_json("tokenizer_config.json").value_or(Json::object());
  const Json* given = find_setting(config, "chat_template");
  if (given == nullptr) return std::nullopt;
  if (given->type() != Json::Type::array) return is_default ? std::optional(given->string()) : std::nullopt;
  for (const Json& named : given->items()) {
    if (named.at("name") == Json(name)) return named.at("template").string();
  }
  return std::nullopt;
}

std::string usual_chat_template(const pretrained::Files& files) {
  const std::optional<std::string> source = find_chat_template(files, "default");
  require(source.has_value(), "it has no chat template, in chat_template.jinja or tokenizer_config.json");
  return *source;
}

}  // namespace

ChatLayout::ChatLayout(const pretrained::Files& files, const kiln::text::Tokenizer& tokenizer)
    : usual_(usual_chat_template(files)),
      for_tools_(find_chat_template(files, "tool_use")),
      special_tokens_(tokenizer.special_tokens()) {}

std::string ChatLayout::render(const std::vector<kiln::text::Message>& messages, const Json& variables) const {
  Json known = variables;
  for (const std::string& key : special_tokens_.keys()) {
    if (known.find(key) == nullptr) known.add(key, special_tokens_.at(key));
  }
  if (for_tools_ && find_setting(variables, "tools") != nullptr)
    return kiln::text::ChatTemplate(*for_tools_).render(messages, known);
  return usual_.render(messages, known);
}

}  // namespace kiln::detail
