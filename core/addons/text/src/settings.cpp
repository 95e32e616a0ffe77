#include "settings.hpp"

#include "kiln/base/error.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

void visit_component(const Json& component, std::string_view members,
                     const std::function<void(const std::string&, const Json&)>& read) {
  const std::string& type = component.at("type").string();
  if (type != "Sequence") return in_context(text("{:.60}", type), [&] { read(type, component); });
  component.allow_keys({"type", members});
  for (const Json& member : component.at(members).items()) visit_component(member, members, read);
}

}  // namespace

std::string character_setting(const Json& component, std::string_view key) {
  std::string value = setting_or<std::string>(component, key, "");
  require(count_characters(value) == 1, "{} must be one character, not '{:.40}'", key, value);
  return value;
}

std::size_t count_setting(const Json& component, std::string_view key) {
  const std::int64_t value = component.at(key).integer();
  require(value >= 0, "{} must not be negative, but is {}", key, value);
  return static_cast<std::size_t>(value);
}

void for_each_component(const Json& file, std::string_view key, std::string_view members,
                        const std::function<void(const std::string&, const Json&)>& read) {
  if (const Json* component = find_setting(file, key))
    in_context(key, [&] { visit_component(*component, members, read); });
}

void refuse_type(std::string_view implemented) { fail("this type is not implemented; Kiln has {}", implemented); }

void require_modest_growth(std::size_t before, std::size_t after) {
  require(after <= 64 * before + 1024, "the tokenizer expands {} bytes of text to {} or more", before, after);
}

Metaspace::Metaspace(const Json& component)
    : replacement(character_setting(component, "replacement")), splits(setting_or(component, "split", true)) {
  component.allow_keys({"type", "replacement", "str_rep", "prepend_scheme", "add_prefix_space", "split"});
  const std::string scheme = setting_or<std::string>(component, "prepend_scheme", "always");
  require(scheme == "always" || scheme == "first" || scheme == "never",
          "prepend_scheme must be always, first or never, not '{:.40}'", scheme);
  if (scheme == "first") prepend = Prepend::first;
  if (scheme == "never" || !setting_or(component, "add_prefix_space", true)) prepend = Prepend::never;
}

}  // namespace kiln::detail::tokenizer
