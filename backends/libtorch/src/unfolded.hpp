#pragma once

#include "aten.hpp"

/// Convs as im2col and matrix products, which avoids oneDNN and works for any shape. Operands and results are
/// channels-last, with two or three spatial axes.
namespace kiln::detail::libtorch::unfolded {

at::Tensor forward(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& weight);
at::Tensor input_gradient(const ConvGeometry& conv, const at::Tensor& weight, const at::Tensor& grad);
at::Tensor weight_gradient(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& grad);

/// Whether `weight_gradient` is also faster than ATen's kernel.
bool weight_gradient_pays(const ConvGeometry& conv);

}  // namespace kiln::detail::libtorch::unfolded
