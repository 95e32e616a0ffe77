#pragma once

#include "kiln/tensor/checked.hpp"

/// Lengths of vectors, distances between them, and their cross product.
namespace kiln {

namespace detail {

/// `torch.linalg.vector_norm` over `dims`, or over all axes if it is empty.
template <class B>
Value<B> p_norm(const Value<B>& x, double p, const Dims& dims, bool keepdim) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Value<B> wide = x.widened();
  if (p == 0) return (wide != 0).sum(dims, keepdim).cast(x.dtype());
  if (p == 1) return abs(wide).sum(dims, keepdim).cast(x.dtype());
  if (p == infinity) return abs(x).max(dims, keepdim);
  if (p == -infinity) return abs(x).min(dims, keepdim);
  // Powers and roots have infinite derivatives at 0, so zeros are masked out. As in PyTorch, the gradient there is 0.
  const auto power = [](const Value<B>& base, double exponent) {
    const Value<B> positive = where(base == 0, 1, base);
    return where(base == 0, exponent > 0 ? 0 : infinity,
                 exponent == 0.5 ? sqrt(positive) : pow(positive, base.scalar(exponent)));
  };
  return power((p == 2 ? wide * wide : power(abs(wide), p)).sum(dims, keepdim), 1 / p).cast(x.dtype());
}

template <class B>
Value<B> cdist(const Value<B>& a, const Value<B>& b, double p) {
  require(p >= 0, "p is {}, but must not be negative", p);
  require(a.size(-1) == b.size(-1), "{} and {} differ in their last size", a.shape(), b.shape());
  const Value<B> gaps = a.unsqueeze(-2) - b.unsqueeze(-3);
  return a.size(-1) == 0 ? gaps.sum({-1}) : p_norm(gaps, p, {-1}, false);
}

template <class B>
Value<B> cross(const Value<B>& a, const Value<B>& b, std::int64_t dim) {
  require(a.rank() == b.rank() && a.size(dim) == 3 && b.size(dim) == 3, "{} and {} must have size 3 in dim {}",
          a.shape(), b.shape(), dim);
  const auto turned = [&](const Value<B>& x, std::int64_t by) {
    return Value<B>::concat({x.slice(dim, by, 3), x.slice(dim, 0, by)}, dim);
  };
  return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1);
}

}  // namespace detail

/// `torch.cdist`: the p-norm of the difference between each row of `a` [..., M, D] and each of `b` [..., N, D], as
/// [..., M, N]. It holds all M N D differences at once.
template <class B, std::size_t Rank>
Tensor<B, Rank> cdist(const Tensor<B, Rank>& a, const Tensor<B, Rank>& b, double p = 2) {
  static_assert(Rank >= 2, "wrong rank: cdist takes matrices");
  return detail::result_of<Tensor<B, Rank>>("cdist",
                                            [&] { return detail::cdist(detail::checked(a), detail::checked(b), p); });
}

/// `torch.linalg.cross`: the cross product of vectors of size 3 along `dim`. The other axes broadcast.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> cross(const Tensor<B, Rank, Kind>& a, const Tensor<B, Rank, Kind>& b, std::int64_t dim = -1) {
  return detail::result_of<Tensor<B, Rank, Kind>>(
      "cross", [&] { return detail::cross(detail::checked(a), detail::checked(b), dim); });
}

}  // namespace kiln
