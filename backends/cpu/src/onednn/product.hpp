#pragma once

#include "matmul.hpp"

namespace kiln::detail::cpu::onednn {

/// Whether oneDNN can use this processor's matrix unit.
bool has_amx();

/// Multiplies in bf16, without the epilogue. Returns false, and does nothing, for a product that is small or has
/// unusual strides.
bool multiply_in_bf16(const MatrixJob<float>& job);

}  // namespace kiln::detail::cpu::onednn
