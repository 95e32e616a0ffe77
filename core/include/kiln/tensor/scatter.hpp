#pragma once

#include "kiln/tensor/scan.hpp"

/// Writing to the elements that indices name, along one axis.
namespace kiln {

/// How `scatter_reduce` combines the values that go to one element.
enum class ScatterReduction : std::uint8_t { sum, prod, mean, amax, amin };
constexpr auto names_of(ScatterReduction) { return names("sum", "prod", "mean", "amax", "amin"); }

/// The options of `scatter_reduce`.
struct ScatterReduceOptions {
  static constexpr std::string_view type_name = "ScatterReduceOptions";
  ScatterReduction reduce = ScatterReduction::sum;  ///< How values are combined.
  bool include_self = true;                         ///< Whether an element that gets values counts as one of them.
};

namespace detail {

/// An index that is out of range stays as it is, for the error to name.
template <class B>
Value<B> from_front(const Value<B>& indices, SymInt size) {
  return where((indices < 0) & (indices >= -size), indices + size, indices);
}

/// How many of the `indices` name each element of `shape`.
template <class B>
Value<B> hits_of(const Shape& shape, std::int64_t dim, const Value<B>& indices) {
  return Value<B>::full(indices.meta().with(shape), 0).scatter_add(dim, indices, Value<B>::full(indices.meta(), 1));
}

/// Where a run of equal indices ends.
template <class B>
Value<B> ends_a_run(const Value<B>& sorted, std::int64_t dim) {
  return sorted != sorted.slice(dim, 1, INT64_MAX).append(sorted.shape().axis(dim), -1);
}

/// Where no later one of the `indices` along `dim` is the same.
template <class B>
Value<B> is_last_use(const Value<B>& indices, std::int64_t dim) {
  const auto [sorted, order] = indices.sort(dim);
  return Value<B>::full(indices.meta(), 0).scatter_add(dim, order, ends_a_run(sorted, dim).cast(DType::i64)) != 0;
}

/// Of several values for one element, the last is written. This says which of them get the element's gradient.
enum class GradientTo : std::uint8_t { last_value, all_values_as_in_pytorch };

/// `values` where `is_last`, and zeros elsewhere.
template <class B>
Value<B> last_values(const Value<B>& values, const Value<B>& is_last, GradientTo gradient) {
  return where(is_last, values, gradient == GradientTo::last_value ? values.scalar(0) : zeros_with_gradient(values));
}

template <class B>
Value<B> scatter(const Value<B>& x, std::int64_t dim, const Value<B>& indices, const Value<B>& values,
                 GradientTo gradient) {
  if (x.dtype() == DType::boolean)
    return scatter(x.cast(DType::u8), dim, indices, values.cast(DType::u8), gradient).cast(DType::boolean);
  const Value<B> is_written = hits_of(x.shape(), dim, indices) > 0;
  return where(is_written, 0, x).scatter_add(dim, indices, last_values(values, is_last_use(indices, dim), gradient));
}

/// Each element of `shape` combines its `values` by `kind`, or is 0 if it gets none.
template <class B>
Value<B> combined_by_index(const Shape& shape, std::int64_t dim, const Value<B>& indices, const Value<B>& values,
                           BinaryKind kind) {
  using Pair = std::vector<Value<B>>;
  const auto [sorted, order] = indices.sort(dim);
  const Pair runs = inclusive_scan<B>({sorted, values.gather(dim, order)}, dim, [&](const Pair& a, const Pair& b) {
    // The operand is masked and not the result, so that an infinity in one run cannot reach the gradient of another.
    const Value<B> neutral = kind == BinaryKind::mul ? b[1].scalar(1) : b[1];
    return Pair{b[0], apply<B>(op::Binary{kind}, where(a[0] == b[0], a[1], neutral), b[1])};
  });
  return Value<B>::full(values.meta().with(shape), 0)
      .scatter_add(dim, sorted, where(ends_a_run(sorted, dim), runs[1], 0));
}

template <class B>
Value<B> scatter_reduce(const Value<B>& x, std::int64_t dim, const Value<B>& indices, const Value<B>& values,
                        const ScatterReduceOptions& options) {
  using enum ScatterReduction;
  const Value<B> hits = hits_of(x.shape(), dim, indices);
  const Value<B> counts_itself = options.include_self ? hits >= 0 : hits == 0;
  if (options.reduce == sum || options.reduce == mean) {
    Value<B> total = where(counts_itself, x, 0).scatter_add(dim, indices, values);
    if (options.reduce == sum) return total;
    const op::Binary divide{is_float(x.dtype()) ? BinaryKind::div : BinaryKind::floor_divide};
    return apply<B>(divide, total, (hits + counts_itself.cast(DType::i64)).cast(x.dtype()));
  }
  const auto reduced = [&](BinaryKind kind, const Value<B>& own, const Value<B>& given) {
    const Value<B> others = combined_by_index(x.shape(), dim, indices, given, kind);
    return where(hits == 0, own, options.include_self ? Value<B>(apply<B>(op::Binary{kind}, own, others)) : others);
  };
  if (options.reduce == prod) return reduced(BinaryKind::mul, x, values);
  Value<B> best =
      reduced(options.reduce == amax ? BinaryKind::maximum : BinaryKind::minimum, x.detach(), values.detach());
  if (!is_float(x.dtype())) return best;
  // Ties share the gradient. As in PyTorch, an element that equals the result takes a share even if it does not count.
  const Value<B> is_chosen = values == best.gather(dim, indices);
  const Value<B> ties = (x == best).cast(x.dtype()).scatter_add(dim, indices, is_chosen.cast(x.dtype()));
  const Value<B> shares = where(counts_itself & (x == best), zeros_with_gradient(x), 0)
                              .scatter_add(dim, indices, where(is_chosen, zeros_with_gradient(values), 0));
  return best + shares / at_least(ties, 1);
}

}  // namespace detail

/// `torch.scatter`: `x` with `values` written to the elements that `gather` would read. `values` has the shape of
/// `indices`. If an index repeats, the last value wins.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> scatter(const Tensor<B, Rank, Kind>& x, std::int64_t dim, const Tensor<B, Rank, Int>& indices,
                              const Tensor<B, Rank, Kind>& values) {
  detail::require(values.shape() == indices.shape(), "scatter: the values are {}, but the indices are {}",
                  values.shape(), indices.shape());
  return detail::result_of<Tensor<B, Rank, Kind>>("scatter", [&] {
    return detail::scatter(detail::checked(x), dim, detail::from_front(detail::checked(indices), x.size(dim)),
                           detail::checked(values), detail::GradientTo::last_value);
  });
}

/// `torch.scatter_reduce`: `x` with each element combined with the `values` that `scatter` would write to it.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> scatter_reduce(const Tensor<B, Rank, Kind>& x, std::int64_t dim,
                                     const Tensor<B, Rank, Int>& indices, const Tensor<B, Rank, Kind>& values,
                                     const ScatterReduceOptions& options) {
  detail::require(values.shape() == indices.shape(), "scatter_reduce: the values are {}, but the indices are {}",
                  values.shape(), indices.shape());
  return detail::result_of<Tensor<B, Rank, Kind>>("scatter_reduce", [&] {
    return detail::scatter_reduce(detail::checked(x), dim, detail::from_front(detail::checked(indices), x.size(dim)),
                                  detail::checked(values), options);
  });
}

}  // namespace kiln
