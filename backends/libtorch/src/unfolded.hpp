#pragma once

#include "aten.hpp"

namespace kiln::detail::libtorch {

/// Whether matrix products over copied windows give this conv's weight gradient sooner than ATen's kernel does.
bool unfolding_pays(const ConvGeometry& conv, const TensorMeta& grad);

/// The operands and the result are channels-last, with two or three spatial axes.
at::Tensor unfolded_weight_gradient(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& grad);

}  // namespace kiln::detail::libtorch
