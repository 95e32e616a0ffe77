#pragma once

#include "program.hpp"

namespace kiln::detail::onnx {

/// Puts the steps in an order in which each has its inputs, and notes where each of the block's `own` slots is read
/// last. Throws on a cycle.
void schedule(Block& block, const std::set<Slot>& own);

}  // namespace kiln::detail::onnx
