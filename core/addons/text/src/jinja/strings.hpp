#pragma once

#include "value.hpp"

/// Python's operations on strings, which are valid UTF-8 here.
namespace kiln::detail::jinja {

std::vector<std::string_view> characters_of(std::string_view content);

/// The offset of `part` from `start` on, or `npos`. Its time is linear, whatever the two are.
std::size_t find_text(std::string_view content, std::string_view part, std::size_t start = 0);

enum class Sides : std::uint8_t { left, right, both };
/// Without the `characters` at those sides, or by default without whitespace.
std::string_view stripped(std::string_view content, Sides sides, const std::optional<Value>& characters = {});

/// `format % values`, for `%s` and `%d`.
std::string percent_formatted(std::string_view format, const Value& values);

/// The string's method `name`. It is null if Python has none, and throws if only Kiln lacks it.
using StringMethod = Value (*)(const std::string& self, const Arguments& arguments);
StringMethod string_method(std::string_view name);

}  // namespace kiln::detail::jinja
