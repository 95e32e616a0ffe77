#pragma once

#include <functional>

#include "kiln/text/tokenizer.hpp"
#include "vocabulary.hpp"

namespace kiln::detail::tokenizer {

/// Appends the ids of one word.
using Model = std::function<void(std::string_view word, text::Tokens& ids)>;

/// The vocabulary must outlive the model.
Model read_bpe(const Json& model, const Vocabulary& vocabulary);
Model read_word_piece(const Json& model, const Vocabulary& vocabulary);

}  // namespace kiln::detail::tokenizer
