#pragma once

#include "kiln/tensor/checked.hpp"

namespace kiln {

namespace detail {

/// The indices [windows, size] of the windows that fit into an axis of `length`.
template <class B>
Value<B> window_indices(SymInt length, SymInt size, std::int64_t step, std::int64_t dilation, Device device) {
  require(size >= 0 && step > 0 && dilation > 0, "the size is {}, the step {} and the dilation {}", size, step,
          dilation);
  const SymInt reach = combine_sizes(SizeOp::multiply, size - 1, dilation) + 1;
  require(reach <= length, "a window of {} does not fit into {} entries", reach, length);
  const Value<B> starts = Value<B>::arange(0, (length - reach) / step + 1, device) * step;
  return starts.unsqueeze(1) + Value<B>::arange(0, size, device) * dilation;
}

template <class B>
Value<B> unfold(const Value<B>& x, std::int64_t dim, SymInt size, std::int64_t step) {
  const auto axis = static_cast<std::int64_t>(x.shape().axis(dim));
  return movedim(x.index_select(axis, window_indices<B>(x.size(axis), size, step, 1, x.device())), axis + 1, -1);
}

}  // namespace detail

/// `Tensor.unfold`: the windows of `size` that begin at every `step` along `dim`. That axis then counts the windows,
/// and a new last axis holds each one's entries.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank + 1, Kind> unfold(const Tensor<B, Rank, Kind>& x, std::int64_t dim, std::int64_t size,
                                 std::int64_t step) {
  return detail::result_of<Tensor<B, Rank + 1, Kind>>(
      "unfold", [&] { return detail::unfold(detail::checked(x), dim, size, step); });
}

}  // namespace kiln
