#pragma once

#include "kiln/pretrained/module.hpp"
#include "kiln/realtime/token_plan.hpp"

namespace kiln::detail {

/// Makes room in `caches`, which hold one row on `Cpu`, and prepares the reading of the next tokens into them. Throws
/// `Untraceable` if the decoder has no such plan.
std::unique_ptr<TokenPlan> prepare_tokens(const Module& decoder, DynamicCaches& caches);

}  // namespace kiln::detail
