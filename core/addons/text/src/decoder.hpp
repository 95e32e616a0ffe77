#pragma once

#include "kiln/base/json.hpp"
#include "kiln/text/tokenizer.hpp"

namespace kiln::detail::tokenizer {

/// The steps keep the state of one text, so each text needs its own copy of them.
std::vector<DecodeStep> read_decoder(const Json& file);

/// Joins tokens that are raw bytes into valid UTF-8.
DecodeStep lossy_utf8_step();

/// Removes the spaces that splitting put before punctuation and contractions. Each of its patterns starts with a space,
/// and has at most three bytes after that.
std::string without_split_spaces(std::string text);

}  // namespace kiln::detail::tokenizer
