#pragma once

#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/distance.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/reduce.hpp"

/// Triangles, diagonals and norms.
namespace kiln {
namespace detail {

template <std::size_t ResultRank, class B, std::size_t Rank>
Tensor<B, ResultRank> vector_norm(const Tensor<B, Rank>& x, double p, const Dims& dims) {
  require(p > 0, "norm: p is {}, but must be positive", p);
  return result_of<Tensor<B, ResultRank>>("norm", [&] { return p_norm(checked(x), p, dims, ResultRank == Rank); });
}

}  // namespace detail

/// `torch.tril`: `x` [..., M, N] with zeros above `diagonal`, which counts upward from the main one.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> tril(const Tensor<B, Rank, Kind>& x, std::int64_t diagonal = 0) {
  static_assert(Rank >= 2, "wrong rank: a triangle needs at least 2 axes");
  return Tensor<B, Rank, Kind>(tril(Value<B>(x.primitive()), diagonal));
}

/// `torch.triu`: `x` [..., M, N] with zeros below `diagonal`, which counts upward from the main one.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> triu(const Tensor<B, Rank, Kind>& x, std::int64_t diagonal = 0) {
  static_assert(Rank >= 2, "wrong rank: a triangle needs at least 2 axes");
  return Tensor<B, Rank, Kind>(triu(Value<B>(x.primitive()), diagonal));
}

/// `torch.linalg.diagonal`: the main diagonal of `x` [..., M, N], as [..., min(M, N)].
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank - 1, Kind> diagonal(const Tensor<B, Rank, Kind>& x) {
  static_assert(Rank >= 2, "wrong rank: a diagonal needs at least 2 axes");
  // Slices stop at the end by themselves, so no size is compared here.
  const auto columns = x.size(-1);
  return slice(flatten<Rank - 2>(slice(x, -2, 0, columns)), -1, 0, INT64_MAX, columns + 1);
}

/// `torch.diag_embed`: matrices [..., N, N] with `x` [..., N] on their diagonals.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank + 1, Kind> diag_embed(const Tensor<B, Rank, Kind>& x) {
  const auto positions = arange<B>(0, x.size(-1), 1, {.device = x.device()});
  return where(unsqueeze(positions, 1) == positions, unsqueeze(x, -1), 0);
}

/// `torch.trace`: the sum of a matrix's diagonal.
template <class B, class Kind>
auto trace(const Tensor<B, 2, Kind>& x) {
  return sum(diagonal(x));
}

/// `torch.norm`: the p-norm of all elements. `p` is positive, and may be infinity.
template <class B, std::size_t Rank>
Tensor<B, 0> norm(const Tensor<B, Rank>& x, double p = 2) {
  return detail::vector_norm<0>(x, p, {});
}

/// `torch.norm`: the p-norm over `dim`, which is kept with size 1 if `keepdim` follows.
template <class B, std::size_t Rank>
auto norm(const Tensor<B, Rank>& x, double p, std::int64_t dim, std::same_as<KeepDim> auto... keep) {
  return detail::vector_norm<decltype(sum(x, dim, keep...))::rank>(x, p, {dim});
}

/// `torch.linalg.vector_norm`: the p-norm over several axes together.
template <class B, std::size_t Rank, std::size_t N>
auto norm(const Tensor<B, Rank>& x, double p, const IntList<N>& dims, std::same_as<KeepDim> auto... keep) {
  return detail::vector_norm<decltype(sum(x, dims, keep...))::rank>(x, p, Dims(std::span<const std::int64_t>(dims)));
}

/// `F.normalize`: `x` divided by its p-norm over `dim`, or by `eps` if that is larger.
template <class B, std::size_t Rank>
Tensor<B, Rank> normalize(const Tensor<B, Rank>& x, double p = 2, std::int64_t dim = 1, double eps = 1e-12) {
  return detail::in_wide(x, [&](const auto& wide) { return wide / clamp_min(norm(wide, p, dim, keepdim), eps); });
}

/// `F.cosine_similarity`: the cosine between `a` and `b` along `dim`, which is removed. Other axes broadcast.
template <class B, std::size_t Rank>
Tensor<B, Rank - 1> cosine_similarity(const Tensor<B, Rank>& a, const Tensor<B, Rank>& b, std::int64_t dim = 1,
                                      double eps = 1e-8) {
  detail::require(a.size(dim) == b.size(dim), "cosine_similarity: {} and {} differ in dim {}", a.shape(), b.shape(),
                  dim);
  return sum(normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps), dim);
}

}  // namespace kiln
