#pragma once

#include "piece.hpp"

namespace kiln::detail::tokenizer {

/// SentencePiece's normalizer, from its table in base64.
CharacterRule read_precompiled(const std::string& base64);

}  // namespace kiln::detail::tokenizer
