#pragma once

#include <functional>

#include "pattern.hpp"
#include "vocabulary.hpp"

namespace kiln::detail::tokenizer {

struct WordToken {
  TokenId id;
  /// Its place in its word.
  Range bytes;
};

/// Appends the tokens of one word.
using Model = std::function<void(std::string_view word, std::vector<WordToken>& tokens)>;

/// The vocabulary must outlive the model.
Model read_bpe(const Json& model, const Vocabulary& vocabulary);
Model read_word_piece(const Json& model, const Vocabulary& vocabulary);
/// It also fills the vocabulary, which a Unigram's file lists with the scores.
Model read_unigram(const Json& model, Vocabulary& vocabulary);

}  // namespace kiln::detail::tokenizer
