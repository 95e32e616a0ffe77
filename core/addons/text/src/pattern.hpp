#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/base/json.hpp"

namespace kiln::detail::tokenizer {

/// Byte offsets into a text.
struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// Finds its matches in valid UTF-8, from left to right and without overlaps.
using Pattern = std::function<std::vector<Range>(std::string_view)>;

Pattern literal_pattern(std::string literal);
/// Matches one character at a time.
Pattern character_pattern(bool (*matches)(char32_t));
/// In Oniguruma's syntax. A search throws rather than take more than linear time.
Pattern regex_pattern(std::string_view regex);
/// Reads `{"String": ...}` or `{"Regex": ...}`.
Pattern read_pattern(const Json& pattern);

/// Word characters as Unicode defines them for regular expressions, to go inside a class.
inline constexpr std::string_view word_characters = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";

}  // namespace kiln::detail::tokenizer
