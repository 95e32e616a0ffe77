#pragma once

#include "aten.hpp"

/// ATen has oneDNN reorder a weight in every call, which on a small input takes as long as the arithmetic. Inference
/// keeps the reordered weight, through the ops that `torch.compile` uses for frozen models.
namespace kiln::detail::libtorch {

/// A smaller weight is reordered in no time.
inline constexpr std::int64_t smallest_packed_weight = 1 << 14;

/// The result of `pack`, from the second use of `weight` on. In training, a write follows the first. `weight` is as it
/// was given, since its storage identifies it. One copy is kept, for the latest `layout`. There is none if oneDNN wants
/// the weight as it is.
std::optional<at::Tensor> packed_weight(const at::Tensor& weight, const std::function<at::Tensor()>& pack,
                                        int layout = 0);

/// Must be called before a kernel writes to `storage`.
void forget_packed_weight(const c10::Storage& storage);

}  // namespace kiln::detail::libtorch
