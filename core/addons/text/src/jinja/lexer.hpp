#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::jinja {

struct Token {
  /// `data` is the text between tags. The delimiters of tags are symbols.
  enum class Kind : std::uint8_t { data, symbol, name, number, string, end };

  Kind kind;
  /// A string's has its escapes resolved.
  std::string text;
  int line;
};

/// The tokens, with one of the kind `end` last. Comments are left out, and so is the whitespace that `-`, `trim_blocks`
/// and `lstrip_blocks` remove.
std::vector<Token> tokens_of(std::string_view source);

}  // namespace kiln::detail::jinja
