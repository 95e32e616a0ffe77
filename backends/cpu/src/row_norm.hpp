#pragma once

#include "array.hpp"

/// Layer norm, for any float but f64. RMS norm shares its loops.
namespace kiln::detail::cpu {

std::array<Handle, 3> layer_norm(const op::Norm& op, Handle x, Handle weight, Handle bias);
std::array<Handle, 3> layer_norm_backward(const op::Norm& op, Handle x, Handle weight, Handle grad);

}  // namespace kiln::detail::cpu
