#pragma once

#include "kiln/tensor/checked.hpp"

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
    passed = where(right ? bound > values : bound >= values, passed, last + 1);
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

}  // namespace detail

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
