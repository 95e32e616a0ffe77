#include "added_tokens.hpp"

#include <algorithm>

#include "kiln/base/error.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

bool touches_a_word(std::string_view subject, Range match) {
  static const Pattern word_character = regex_pattern(text("[{}]", word_characters));
  std::string neighbours;
  if (match.begin > 0) append_character(neighbours, previous_character(subject, match.begin));
  if (match.end < subject.size()) append_character(neighbours, next_character(subject, match.end));
  return !word_character(neighbours).empty();
}

}  // namespace

void AddedTokens::add(std::string_view content, const AddedToken& token) {
  // The search from each position of a text is as long as the longest token.
  require(!content.empty() && content.size() <= 1024, "'{:.40}' has {} bytes, but must have 1 to 1024", content,
          content.size());
  first_bytes_.set(static_cast<unsigned char>(content[0]));
  std::size_t node = 0;
  for (const char byte : content) {
    node = children_.try_emplace(256 * node + static_cast<unsigned char>(byte), nodes_.size()).first->second;
    if (node == nodes_.size()) nodes_.emplace_back();
  }
  require(!nodes_[node], "two tokens match the text '{:.40}'", content);
  nodes_[node] = token;
}

AddedTokens::Match AddedTokens::longest_prefix(std::string_view text) const {
  Match match;
  if (!first_bytes_[static_cast<unsigned char>(text[0])]) return match;
  for (std::size_t node = 0, i = 0; i < text.size(); ++i) {
    const auto child = children_.find(256 * node + static_cast<unsigned char>(text[i]));
    if (child == children_.end()) break;
    node = child->second;
    if (nodes_[node]) match = {.token = &*nodes_[node], .length = i + 1};
  }
  return match;
}

void AddedTokens::split(Piece piece, const TokenSink& take, const TextSink& encode) const {
  const std::string_view text = piece.text;
  std::size_t done = 0;
  for (std::size_t offset = 0; offset < text.size();) {
    const auto [token, length] = longest_prefix(text.substr(offset));
    const Range match{.begin = offset, .end = offset + length};
    offset += std::max<std::size_t>(length, 1);
    if (token == nullptr || (token->is_single_word && touches_a_word(text, match))) continue;

    // A match starts before `done` if it is in whitespace that the last token has stripped.
    std::string_view before = text.substr(done, std::max(match.begin, done) - done);
    if (token->strips_left) before = without_trailing_whitespace(before);
    if (!before.empty()) encode(piece.part({done, done + before.size()}), done == 0);
    take(token->id, piece.part(match));
    done = token->strips_right ? text.size() - without_leading_whitespace(text.substr(std::max(match.end, done))).size()
                               : match.end;
  }
  if (done < text.size()) encode(piece.part({done, text.size()}), done == 0);
}

}  // namespace kiln::detail::tokenizer
