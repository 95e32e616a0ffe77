#pragma once

#include <bitset>
#include <functional>
#include <unordered_map>

#include "piece.hpp"
#include "vocabulary.hpp"

namespace kiln::detail::tokenizer {

struct AddedToken {
  TokenId id = 0;
  bool is_single_word = false;
  bool strips_left = false;
  bool strips_right = false;
};

/// Finds tokens such as `<|endoftext|>`, which are cut out of the text before the model sees it.
class AddedTokens {
 public:
  using TextSink = std::function<void(Piece text, bool is_at_start)>;
  using TokenSink = std::function<void(TokenId id, Piece match)>;

  /// Throws if `content` is taken.
  void add(std::string_view content, const AddedToken& token);

  /// Goes through `piece` in order. It gives each leftmost-longest token to `take`, and the text between them to
  /// `encode`.
  void split(Piece piece, const TokenSink& take, const TextSink& encode) const;

 private:
  struct Match {
    const AddedToken* token = nullptr;
    std::size_t length = 0;
  };

  Match longest_prefix(std::string_view text) const;

  // A trie, whose root is node 0.
  std::unordered_map<std::size_t, std::size_t> children_;  ///< By 256 * node + byte.
  std::vector<std::optional<AddedToken>> nodes_{1};
  std::bitset<256> first_bytes_;
};

}  // namespace kiln::detail::tokenizer
