#pragma once

#include "kiln/tensor/view.hpp"

namespace kiln {

template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> gather(Tensor<B, Rank, Kind> x, std::int64_t dim, Tensor<B, Rank, Int> indices) {
  return call<Tensor<B, Rank, Kind>>(op::Gather{dim}, std::move(x), std::move(indices));
}

template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> scatter_add(Tensor<B, Rank, Kind> x, std::int64_t dim, Tensor<B, Rank, Int> indices,
                                  Tensor<B, Rank, Kind> values) {
  return call<Tensor<B, Rank, Kind>>(op::ScatterAdd{dim}, std::move(x), std::move(indices), std::move(values));
}

/// The axes of `indices` take the place of `dim`.
template <class B, std::size_t Rank, class Kind, std::size_t IndexRank>
auto index_select(Tensor<B, Rank, Kind> x, std::int64_t dim, Tensor<B, IndexRank, Int> indices) {
  return call<Tensor<B, Rank - 1 + IndexRank, Kind>>(op::IndexSelect{dim}, std::move(x), std::move(indices));
}

template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> index_add(Tensor<B, Rank, Kind> x, std::int64_t dim, Tensor<B, 1, Int> indices,
                                Tensor<B, Rank, Kind> values) {
  return call<Tensor<B, Rank, Kind>>(op::IndexAdd{dim}, std::move(x), std::move(indices), std::move(values));
}

template <class B, std::size_t Rank>
Tensor<B, Rank + 1, Int> one_hot(Tensor<B, Rank, Int> labels, std::int64_t classes) {
  return call<Tensor<B, Rank + 1, Int>>(op::OneHot{classes}, std::move(labels));
}

/// The elements where `mask` holds. The result's size depends on values, so this reads the mask on the host.
template <class B, std::size_t Rank, class Kind>
Tensor<B, 1, Kind> masked_select(const Tensor<B, Rank, Kind>& x, const Tensor<B, Rank, Bool>& mask) {
  detail::require(mask.shape() == x.shape(), "masked_select: the mask is {}, but the input is {}", mask.shape(),
                  x.shape());
  std::vector<std::int64_t> places;
  std::int64_t place = 0;
  for (const bool chosen : mask.to_vector()) {
    if (chosen) places.push_back(place);
    ++place;
  }
  return index_select(reshape(x, {x.numel()}), 0,
                      Tensor<B, 1, Int>::from(places, {places.size()}, {.device = x.device()}));
}

}  // namespace kiln
