#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "kiln/base/settings.hpp"

/// Reads the settings of a component of `tokenizer.json`.
namespace kiln::detail::tokenizer {

/// A string of exactly one character.
std::string character_setting(const Json& component, std::string_view key);
/// An integer that is not negative.
std::size_t count_setting(const Json& component, std::string_view key);

/// Calls `read` with the component under `key`, if there is one, or with each that a Sequence lists under `members`.
/// Errors name the key and the type.
void for_each_component(const Json& file, std::string_view key, std::string_view members,
                        const std::function<void(const std::string& type, const Json& component)>& read);

/// The error for a type of component that is not among `implemented`.
[[noreturn]] void refuse_type(std::string_view implemented);

/// Throws if components have blown a text up, as a few that each double it would.
void require_modest_growth(std::size_t before, std::size_t after);

/// The settings that the Metaspace pre-tokenizer and decoder share.
struct Metaspace {
  enum class Prepend : std::uint8_t { always, first, never };

  explicit Metaspace(const Json& component);

  std::string replacement;
  Prepend prepend = Prepend::always;
  bool splits;
};

}  // namespace kiln::detail::tokenizer
