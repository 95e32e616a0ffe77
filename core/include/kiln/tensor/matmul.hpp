#pragma once

#include "kiln/tensor/tensor.hpp"

namespace kiln {

/// `torch.matmul`: leading axes broadcast, and a vector counts as a row on the left and as a column on the right.
template <class B, std::size_t RankA, std::size_t RankB>
auto matmul(Tensor<B, RankA> a, Tensor<B, RankB> b) {
  static_assert(RankA > 0 && RankB > 0, "matmul takes no rank-0 tensor; use *");
  constexpr std::size_t rank = (RankA > RankB ? RankA : RankB) - (RankA == 1 || RankB == 1 ? 1 : 0);
  return call<Tensor<B, rank>>(op::Matmul{}, std::move(a), std::move(b));
}

/// `F.linear`: maps `x` [..., in] to [..., out] with `weight` [out, in] and an optional `bias` [out].
template <class B, std::size_t Rank>
Tensor<B, Rank> linear(Tensor<B, Rank> x, Tensor<B, 2> weight, OptionalTensor<B, 1> bias = {}) {
  return call<Tensor<B, Rank>>(op::Linear{}, std::move(x), std::move(weight), std::move(bias));
}

}  // namespace kiln
