#pragma once

#include "kiln/tensor/tensor.hpp"

namespace kiln {
namespace detail {

/// `torch.matmul` of integers, for which backends have no kernel. It holds about a million terms at a time.
template <class B>
Value<B> integer_matmul(const Value<B>& a, const Value<B>& b) {
  constexpr std::int64_t most_terms = 1 << 20;
  const Shape shape = op::Matmul::infer(a.meta().with(DType::f32), b.meta().with(DType::f32)).shape;
  const Value<B> rows = (a.rank() == 1 ? a.unsqueeze(0) : a).unsqueeze(-1);
  const Value<B> columns = (b.rank() == 1 ? b.unsqueeze(1) : b).unsqueeze(-3);
  const std::int64_t step = most_terms / std::max<std::int64_t>(shape.example().numel(), 1) + 1;
  Value<B> sums = Value<B>::full(a.meta().with(shape), 0);
  for (std::int64_t k = 0; k < a.size(-1); k += step) {
    const Value<B> terms = rows.slice(-2, k, k + step) * columns.slice(-2, k, k + step);
    sums = std::move(sums) + terms.sum({-2}).cast(a.dtype()).reshape(shape);
  }
  return sums;
}

/// `torch.matmul` of floats or of integers.
template <class B>
Value<B> product(const Value<B>& a, const Value<B>& b) {
  return is_float(a.dtype()) ? Value<B>(apply<B>(op::Matmul{}, a, b)) : integer_matmul(a, b);
}

}  // namespace detail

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
