#pragma once

#include "kiln/text/generate.hpp"

namespace kiln::detail {

/// The new tokens of the best text that `options.beams` beams find after `prompt`, as transformers finds it. `options`
/// has its `max_tokens`. `goes_on` is asked after each token of the longest beam.
kiln::text::Tokens beam_search(Decoding& decoding, const kiln::text::Tokens& prompt,
                               const kiln::text::GenerateOptions& options, const std::function<bool()>& goes_on);

}  // namespace kiln::detail
