#pragma once

#include "kiln/text/generate.hpp"

namespace kiln::detail {

/// Applies the penalty and the bans of `options` to the `logits` of the token that follows `so_far`.
void apply_logit_rules(std::span<float> logits, const kiln::text::Generation& so_far,
                       const kiln::text::GenerateOptions& options);

}  // namespace kiln::detail
