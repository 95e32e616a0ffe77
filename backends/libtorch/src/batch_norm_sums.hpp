#pragma once

#include "aten.hpp"

/// Batch norm's training passes on a CPU. ATen's channels-last kernels add a whole channel up in f32, which on a flat
/// background or a large scan loses several digits. These add in f64. `x` and `grad` are f32 and channels-last.
namespace kiln::detail::libtorch::channels_last_norm {

/// The mean and the biased variance of each channel.
std::pair<at::Tensor, at::Tensor> statistics(const at::Tensor& x);

/// The gradients of the input, the weight and the bias.
std::tuple<at::Tensor, at::Tensor, at::Tensor> backward(const at::Tensor& grad, const at::Tensor& x,
                                                        const at::Tensor& weight, const at::Tensor& mean,
                                                        const at::Tensor& inverse_std);

}  // namespace kiln::detail::libtorch::channels_last_norm
