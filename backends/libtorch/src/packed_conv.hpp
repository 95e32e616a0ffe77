#pragma once

#include "aten.hpp"

/// `at::convolution` has oneDNN reorder the weight in every call, which on few pixels takes as long as the conv.
/// These convs keep the reordered weight, through the ops that `torch.compile` uses for frozen models.
namespace kiln::detail::libtorch::packed_conv {

/// Only for a conv within oneDNN's envelope.
bool pays(const ConvGeometry& conv, const at::Tensor& x);

/// `x` is 4-D and channels-last. `weight` is as it was given, since its storage identifies it.
at::Tensor forward(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& weight,
                   const std::optional<at::Tensor>& bias);

/// Must be called before a kernel writes to `storage`.
void forget(const c10::Storage& storage);

}  // namespace kiln::detail::libtorch::packed_conv
