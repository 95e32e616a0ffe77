#pragma once

#include <array>
#include <span>
#include <string_view>
#include <type_traits>

#include "kiln/base/error.hpp"

namespace kiln {

/// Builds the array that a `names_of` overload returns.
template <class... Text>
constexpr std::array<std::string_view, sizeof...(Text)> names(Text... texts) {
  return {texts...};
}

/// An enum that counts from 0 and has a `names_of` overload beside it, so it prints and parses.
template <class E>
concept NamedEnum = std::is_enum_v<E> && requires(E value) { names_of(value); };

/// The enumerator's name.
template <NamedEnum E>
constexpr std::string_view to_string(E value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

namespace detail {
std::size_t position_of_name(std::string_view name, std::span<const std::string_view> names);
}

/// The enumerator called `name`. The error lists the choices.
template <NamedEnum E>
E parse_enum(std::string_view name) {
  return static_cast<E>(detail::position_of_name(name, names_of(E{})));
}

}  // namespace kiln

template <kiln::NamedEnum E>
struct fmt::formatter<E> : kiln::detail::TextFormatter {
  static std::string_view text_of(E value) { return kiln::to_string(value); }
  fmt::appender format(E value, fmt::format_context& context) const { return write(kiln::to_string(value), context); }
};
