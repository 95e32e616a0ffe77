#pragma once

#include "aten.hpp"

/// Convs on few pixels, which keep their reordered weight.
namespace kiln::detail::libtorch::packed_conv {

/// Only for a conv within oneDNN's envelope.
bool pays(const ConvGeometry& conv, const at::Tensor& weight);

/// `x` is 4-D and channels-last. `weight` is as it was given, since its storage identifies it.
at::Tensor forward(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& weight,
                   const std::optional<at::Tensor>& bias);

}  // namespace kiln::detail::libtorch::packed_conv
