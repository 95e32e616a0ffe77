#pragma once

#include "kiln/text/tokenizer.hpp"

namespace kiln::detail::tokenizer {

/// One of the texts, or special tokens that stand around them.
struct TemplatePiece {
  std::optional<std::size_t> text = {};
  kiln::text::Tokens special_ids = {};
  std::int64_t type = 0;
};
using Template = std::vector<TemplatePiece>;

/// How the tokens of one text, or of two, become a model's input.
struct PostProcessor {
  Template single = {{.text = 0}};
  Template pair = {{.text = 0}, {.text = 1, .type = 1}};
  bool cuts_start = false;
  bool has_types = true;
  /// Whether a token's offsets leave out the spaces at its ends.
  bool trims_offsets = false;

  /// Cuts one or two `texts` to fit, and lays them out.
  kiln::text::Encoding assemble(const std::vector<kiln::text::Encoding>& texts,
                                const kiln::text::EncodeOptions& options) const;
  /// As `Tokenizer::encode_windows`.
  std::vector<kiln::text::Encoding> windows(const std::vector<kiln::text::Encoding>& texts, std::int64_t max_length,
                                            std::int64_t overlap) const;
};

PostProcessor read_post_processor(const Json& file, std::int64_t vocabulary_size);

}  // namespace kiln::detail::tokenizer
