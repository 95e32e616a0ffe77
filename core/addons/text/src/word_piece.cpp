#include <algorithm>

#include "kiln/base/error.hpp"
#include "model.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

/// Takes the longest token at each position. A word that cannot be covered that way becomes one unknown token.
class WordPiece {
 public:
  WordPiece(const Json& model, const Vocabulary& vocabulary)
      : vocabulary_(&vocabulary),
        prefix_(model.at("continuing_subword_prefix").string()),
        unknown_token_(model.at("unk_token").string()),
        max_characters_(count_setting(model, "max_input_chars_per_word")) {
    model.allow_keys({"type", "vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
  }

  void operator()(std::string_view word, std::vector<WordToken>& tokens) const {
    const std::size_t before = tokens.size();
    if (count_characters(word) <= max_characters_ && cover(word, tokens)) return;
    const std::optional<TokenId> unknown = vocabulary_->id_of(unknown_token_);
    require(unknown.has_value(), "the unk_token '{:.40}' is not in the vocabulary", unknown_token_);
    tokens.resize(before);
    tokens.push_back({*unknown, {0, word.size()}});
  }

 private:
  bool cover(std::string_view word, std::vector<WordToken>& tokens) const {
    std::string candidate;
    Range bytes;
    for (std::string_view prefix; !word.empty(); prefix = prefix_) {
      candidate.assign(prefix).append(word.substr(0, vocabulary_->longest_token()));
      std::optional<TokenId> id;
      // A candidate that ends inside a character equals no token.
      for (; candidate.size() > prefix.size(); candidate.pop_back()) {
        id = vocabulary_->id_of(candidate);
        if (id) break;
      }
      if (!id) return false;
      const std::size_t size = candidate.size() - prefix.size();
      bytes = {bytes.end, bytes.end + size};
      tokens.push_back({*id, bytes});
      word.remove_prefix(size);
    }
    return true;
  }

  const Vocabulary* vocabulary_;
  std::string prefix_;
  std::string unknown_token_;
  std::size_t max_characters_;
};

}  // namespace

Model read_word_piece(const Json& model, const Vocabulary& vocabulary) { return WordPiece(model, vocabulary); }

}  // namespace kiln::detail::tokenizer
