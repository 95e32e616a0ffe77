#pragma once

#include "kiln/tensor/index.hpp"
#include "kiln/tensor/scatter.hpp"

/// What follows from the order of values.
namespace kiln {

namespace detail {

/// A binary search for all `values` at once.
template <class B>
Value<B> searchsorted(const Value<B>& sorted, const Value<B>& values, bool right) {
  const std::int64_t size = sorted.size(-1);
  const std::size_t batch_axes = sorted.rank() - 1;
  require(batch_axes == 0 || (values.rank() == sorted.rank() &&
                              values.shape().before(batch_axes) == sorted.shape().before(batch_axes)),
          "the sorted rows {} and the values {} may differ only in their last size", sorted.shape(), values.shape());
  Value<B> passed = Value<B>::full(values.meta().with(DType::i64), 0);
  for (auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size))); step > 0; step /= 2) {
    const Value<B> last = at_most(passed + (step - 1), size - 1);
    const Value<B> bound = batch_axes == 0 ? sorted.index_select(0, last) : sorted.gather(-1, last);
    // NaN counts as the largest value, as in `sort`.
    passed = where((right ? bound <= values : bound < values) | (values != values), last + 1, passed);
  }
  return passed;
}

/// The lower median and its index, with `dim` kept.
template <class B>
std::array<Value<B>, 2> median(const Value<B>& x, std::int64_t dim, bool skips_nan = false) {
  require(x.size(dim) > 0, "the input {} has no element along dim {}", x.shape(), dim);
  // NaNs are sorted to the end, so the number of the others is the place of the first.
  const Value<B> numbers = (x == x).sum({dim}, true);
  Value<B> place = (at_least(numbers - 1, 0).cast(DType::f64) * 0.5).cast(DType::i64);
  if (!skips_nan) place = where(numbers < x.size(dim), numbers, place);
  const Value<B> index = x.detach().sort(dim)[1].gather(dim, place);
  return {x.gather(dim, index), index};
}

/// The rising values of the vector `x` without repeats, the place of each element among them, and how often each
/// occurs.
template <class B>
std::array<Value<B>, 3> unique(const Value<B>& x) {
  const auto [sorted, order] = x.sort(0);
  const Value<B> changes = sorted.slice(0, 1, INT64_MAX) != sorted.slice(0, 0, -1);
  const Value<B> is_last = changes.append(0, true).slice(0, 0, x.size(0));
  const Value<B> run = is_last.cumsum(0) - is_last.cast(DType::i64);
  const Value<B> ends = Value<B>::from(coordinates_of_true(B::read(is_last)), x.device()).squeeze(1);
  return {sorted.index_select(0, ends), Value<B>::full(run.meta(), 0).scatter_add(0, order, run),
          hits_of(ends.shape(), 0, run)};
}

template <class B>
Value<B> bincount(const Value<B>& x, const Value<B>& weights, SymInt least_length) {
  const Value<B> bins = x.cast(DType::i64);
  const SymInt largest = B::read(bins.append(0, -1).max()).template item<std::int64_t>();
  const Shape shape{sym_max(combine_sizes(SizeOp::add, largest, 1), least_length)};
  return Value<B>::full(weights.meta().with(shape), 0).index_add(0, bins, weights);
}

}  // namespace detail

/// What `unique` returns.
template <class B, std::size_t Rank, class Kind>
struct UniqueResult {
  Tensor<B, 1, Kind> values;     ///< In rising order.
  Tensor<B, Rank, Int> inverse;  ///< For each element of the input, the index of its value.
  Tensor<B, 1, Int> counts;      ///< How often each value occurs.
};

/// `torch.unique`, with the inverse and the counts. It reads the number of values on the host.
template <class B, std::size_t Rank, class Kind>
UniqueResult<B, Rank, Kind> unique(const Tensor<B, Rank, Kind>& x) {
  const auto [values, inverse, counts] =
      detail::in_context("unique", [&] { return detail::unique(detail::checked(x).detach().reshape({x.numel()})); });
  return {Tensor<B, 1, Kind>(values), Tensor<B, Rank, Int>(inverse.reshape(x.shape())), Tensor<B, 1, Int>(counts)};
}

///@{
/// `torch.bincount`: how often each number from 0 up occurs in `x`, or the sum of its `weights`. It reads the largest
/// on the host.
template <class B, class Kind>
Tensor<B, 1, Kind> bincount(const Tensor<B, 1, Int>& x, const Tensor<B, 1, Kind>& weights, std::int64_t minlength = 0) {
  return detail::result_of<Tensor<B, 1, Kind>>(
      "bincount", [&] { return detail::bincount(detail::checked(x), detail::checked(weights), minlength); });
}
template <class B>
Tensor<B, 1, Int> bincount(const Tensor<B, 1, Int>& x, std::int64_t minlength = 0) {
  return bincount(x, x.ones(x.shape(), {DType::i64, x.device()}), minlength);
}
///@}

/// `torch.searchsorted`: for each of the `values`, the first place in `sorted` where it could be inserted, or with
/// `right` the last. `sorted` is one rising row for all values, or [..., N] for `values` [..., K].
template <class B, std::size_t SortedRank, std::size_t Rank, class Kind>
Tensor<B, Rank, Int> searchsorted(const Tensor<B, SortedRank, Kind>& sorted, const Tensor<B, Rank, Kind>& values,
                                  bool right = false) {
  static_assert(SortedRank == 1 || SortedRank == Rank, "wrong rank: searchsorted takes one row, or one for each row");
  return detail::result_of<Tensor<B, Rank, Int>>(
      "searchsorted", [&] { return detail::searchsorted(detail::checked(sorted), detail::checked(values), right); });
}

/// `torch.median` along `dim`, which is removed: the lower of two middle values, or NaN if there is one.
template <class B, std::size_t Rank, class Kind>
WithIndices<B, Rank - 1, Kind> median(const Tensor<B, Rank, Kind>& x, std::int64_t dim) {
  const auto [values, indices] = detail::in_context("median", [&] { return detail::median(detail::checked(x), dim); });
  return WithIndices<B, Rank - 1, Kind>::from({values.squeeze(dim), indices.squeeze(dim)});
}

}  // namespace kiln
