#pragma once

#include <ATen/core/Tensor.h>

#include "kiln/libtorch.hpp"
#include "kiln/tensor/tensor.hpp"

/// Exchanges `at::Tensor` without a copy. A target that includes this header links Torch itself.
namespace kiln {

namespace detail::libtorch {
at::Tensor share(const Handle& x);
Handle adopt(const at::Tensor& x);
}  // namespace detail::libtorch

/// Shares the storage of `x`, so the result must not be written to.
template <std::size_t Rank, class Kind>
at::Tensor to_aten(const Tensor<LibTorch, Rank, Kind>& x) {
  return detail::libtorch::share(x.primitive());
}

/// Shares the storage of `x`, without its autograd history. Kiln never writes to storage that others can see.
template <std::size_t Rank, class Kind = Float>
Tensor<LibTorch, Rank, Kind> from_aten(const at::Tensor& x) {
  return Tensor<LibTorch, Rank, Kind>(detail::libtorch::adopt(x));
}

}  // namespace kiln
