#pragma once

#include "parallel.hpp"

namespace kiln::detail::cpu {

/// Writes `count` elements of what `mask.generate` would give, from element `first` on.
void draw_mask(const op::DropoutMask& mask, Index first, Index count, float* factors);

}  // namespace kiln::detail::cpu
