#pragma once

#include "aten.hpp"

/// Attention on a GPU, through the kernel that PyTorch would pick: cuDNN's, the flash one or the memory-efficient one.
namespace kiln::detail::libtorch::gpu_attention {

/// Whether ATen has a fused kernel. Without one it would keep all the scores, which the decomposition does not.
bool takes(const op::Attention& op, const Handle& query, const Handle& value, bool has_mask);
Pair forward(const op::Attention& op, Handle query, Handle key, Handle value, std::optional<Handle> mask);
/// `saved` is the second result of `forward`.
Triple backward(const op::Attention& op, Handle query, Handle key, Handle value, std::optional<Handle> mask,
                Handle saved, Handle grad);

}  // namespace kiln::detail::libtorch::gpu_attention
