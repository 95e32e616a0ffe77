#include "kiln/base/settings.hpp"

namespace kiln::detail {

const Json* find_setting(const Json& json, std::string_view key) {
  const Json* found = json.find(key);
  return found != nullptr && found->type() != Json::Type::null ? found : nullptr;
}

void require_setting(const Json& json, std::string_view key, const Json& implemented) {
  const Json* found = find_setting(json, key);
  if (found == nullptr) return;
  const bool are_numbers = found->type() == Json::Type::number && implemented.type() == Json::Type::number;
  if (are_numbers ? found->real() == implemented.real() : *found == implemented) return;
  fail("{} is {:.120}, which Kiln does not implement", key, found->dump());
}

Json with_setting(const Json& json, std::string_view key, const Json& value) {
  Json changed = Json::object();
  for (std::size_t i = 0; i < json.keys().size(); ++i) {
    if (json.keys()[i] != key) changed.add(json.keys()[i], json.values()[i]);
  }
  if (value.type() != Json::Type::null) changed.add(key, value);
  return changed;
}

}  // namespace kiln::detail
