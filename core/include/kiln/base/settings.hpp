#pragma once

#include "kiln/base/describe.hpp"

/// Reading and changing the members of a settings file, where null means the same as absent.
namespace kiln::detail {

/// Null if the member is missing or null.
const Json* find_setting(const Json& json, std::string_view key);

/// The member as a `T`, or `fallback` if it is missing or null.
template <class T>
T setting_or(const Json& json, std::string_view key, T fallback) {
  const Json* found = find_setting(json, key);
  if (found == nullptr) return fallback;
  if constexpr (std::same_as<T, Json>)
    return *found;
  else
    return in_context(key, [&] { return from_json<T>(*found); });
}

/// Throws unless the member is missing, null or `implemented`.
void require_setting(const Json& json, std::string_view key, const Json& implemented);

/// `json` with the member set, or without it if `value` is null.
Json with_setting(const Json& json, std::string_view key, const Json& value);

}  // namespace kiln::detail
