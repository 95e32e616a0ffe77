#pragma once

#include <span>

#include "pattern.hpp"

/// Text on its way through a tokenizer, which remembers where in the original each byte came from.
namespace kiln::detail::tokenizer {

/// A view of such text.
struct Piece {
  std::string_view text;
  /// For each byte, a whole character of the original, or several. It is empty unless offsets were asked for.
  std::span<const Range> origins = {};

  Piece part(Range bytes) const;
  /// What the `bytes` stand for. There must be some, and origins.
  Range origin_of(Range bytes) const { return {origins[bytes.begin].begin, origins[bytes.end - 1].end}; }
};

/// The same, owning its bytes.
struct Rewritten {
  std::string text = {};
  std::vector<Range> origins = {};

  Piece view() const { return {text, origins}; }
};

/// The origins of a text that is still the original.
std::vector<Range> own_origins(std::string_view text);

/// Changes each character of a text with no regard to others, beyond those that it is displayed as one with.
using CharacterRule = std::function<std::string(std::string_view)>;
Rewritten rewrite_characters(Piece source, const CharacterRule& rule);

/// `source` with `content` in place of each match.
Rewritten replace_matches(Piece source, const Pattern& pattern, std::string_view content);
inline std::string replace_matches(std::string_view source, const Pattern& pattern, std::string_view content) {
  return replace_matches(Piece{source}, pattern, content).text;
}
/// `source`, which is not empty, after a `prefix` that counts as a part of its first character.
Rewritten with_prefix(std::string_view prefix, Piece source);

}  // namespace kiln::detail::tokenizer
