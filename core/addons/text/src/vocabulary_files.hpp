#pragma once

#include "kiln/base/json.hpp"

/// Older models have only a vocabulary, and their tokenizer's class says the rest. These functions give the content of
/// the tokenizer.json that they lack, but for what `TokenizerConfig` adds from the same `config`.
namespace kiln::detail::tokenizer {

/// From the lines of vocab.txt.
Json word_piece_file(const std::vector<std::string>& tokens, const Json& config);
/// From vocab.json, and the lines of merges.txt.
Json byte_level_file(const Json& ids, const std::vector<std::string>& merges, const Json& config);

}  // namespace kiln::detail::tokenizer
