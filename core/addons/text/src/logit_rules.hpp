#pragma once

#include "kiln/text/generate.hpp"

namespace kiln::detail {

/// Applies the penalty, the bans and the hook of `options`, whose `max_tokens` is set, to the `logits` of the token
/// after `tokens`. The last `written` of those are new, and the others are the prompt.
void apply_logit_rules(std::span<float> logits, std::span<const std::int64_t> tokens, std::int64_t written,
                       const kiln::text::GenerateOptions& options);

}  // namespace kiln::detail
