#pragma once

#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/reduce.hpp"

namespace kiln {
namespace detail {
TensorData coordinates_of_true(const TensorData& mask);
/// `padding_idx` counted from the start. Throws unless it is one of the `rows`.
std::int64_t padding_row(std::int64_t padding_idx, std::int64_t rows);
}  // namespace detail

/// `torch.gather`: picks elements along `dim`, in the shape of `indices`. Negative indices count from the end.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> gather(Tensor<B, Rank, Kind> x, std::int64_t dim, Tensor<B, Rank, Int> indices) {
  return call<Tensor<B, Rank, Kind>>(op::Gather{.dim = dim, .from_end = true}, std::move(x), std::move(indices));
}

/// `torch.scatter_add`: `x` with `values` added at the elements that `gather` would read. `values` has the shape of
/// `indices`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> scatter_add(Tensor<B, Rank, Kind> x, std::int64_t dim, Tensor<B, Rank, Int> indices,
                                  Tensor<B, Rank, Kind> values) {
  return call<Tensor<B, Rank, Kind>>(op::ScatterAdd{.dim = dim, .from_end = true}, std::move(x), std::move(indices),
                                     std::move(values));
}

/// `torch.index_select`: picks slices along `dim`. `indices` may have any rank, and its axes replace `dim` in the
/// result. Negative indices count from the end.
template <class B, std::size_t Rank, class Kind, std::size_t IndexRank>
auto index_select(Tensor<B, Rank, Kind> x, std::int64_t dim, Tensor<B, IndexRank, Int> indices) {
  return call<Tensor<B, Rank - 1 + IndexRank, Kind>>(op::IndexSelect{.dim = dim, .from_end = true}, std::move(x),
                                                     std::move(indices));
}

/// `torch.index_add`: `x` with slice i of `values` added to slice `indices[i]` along `dim`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> index_add(Tensor<B, Rank, Kind> x, std::int64_t dim, Tensor<B, 1, Int> indices,
                                Tensor<B, Rank, Kind> values) {
  return call<Tensor<B, Rank, Kind>>(op::IndexAdd{.dim = dim, .from_end = true}, std::move(x), std::move(indices),
                                     std::move(values));
}

/// `F.one_hot`: `labels` [...] as i64 zeros and ones [..., classes].
template <class B, std::size_t Rank>
Tensor<B, Rank + 1, Int> one_hot(Tensor<B, Rank, Int> labels, SizeOf<B> classes) {
  return call<Tensor<B, Rank + 1, Int>>(op::OneHot{classes}, std::move(labels));
}

/// `torch.masked_select`: the elements where `mask`, of the same shape, is true. The result's size depends on values,
/// so this reads the mask on the host.
template <class B, std::size_t Rank, class Kind>
Tensor<B, 1, Kind> masked_select(const Tensor<B, Rank, Kind>& x, const Tensor<B, Rank, Bool>& mask) {
  detail::require(mask.shape() == x.shape(), "masked_select: the mask is {}, but the input is {}", mask.shape(),
                  x.shape());
  std::vector<std::int64_t> positions;
  std::int64_t offset = 0;
  for (const bool chosen : mask.to_vector()) {
    if (chosen) positions.push_back(offset);
    ++offset;
  }
  return index_select(reshape(x, {x.numel()}), 0,
                      Tensor<B, 1, Int>::from(positions, {positions.size()}, {.device = x.device()}));
}

/// `F.embedding`: the rows of `weight` [V, D] at `indices` [...], as [..., D]. A negative index is an error. The row
/// `padding_idx` gets no gradient.
template <class B, std::size_t Rank>
Tensor<B, Rank + 1> embedding(const Tensor<B, Rank, Int>& indices, const Tensor<B, 2>& weight,
                              std::optional<std::int64_t> padding_idx = {}) {
  auto rows = call<Tensor<B, Rank + 1>>(op::IndexSelect{0}, weight, indices);
  if (!padding_idx) return rows;
  [[maybe_unused]] const std::int64_t padding = detail::padding_row(*padding_idx, weight.size(0));
  if constexpr (AutodiffBackend<B>) {
    if (B::is_tracked(rows.primitive())) return where(unsqueeze(indices == padding, -1), rows.detach(), rows);
  }
  return rows;
}

/// `torch.nonzero`: the coordinates [count, Rank] of the true elements. This reads the mask on the host.
template <class B, std::size_t Rank>
Tensor<B, 2, Int> nonzero(const Tensor<B, Rank, Bool>& mask) {
  return Tensor<B, 2, Int>::from(detail::coordinates_of_true(mask.data()), {.device = mask.device()});
}

}  // namespace kiln
