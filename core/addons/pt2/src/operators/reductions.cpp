// Sums, extremes, spreads and their running forms.

#include "kiln/tensor/scan.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

template <ReduceKind Kind>
Array reduced(Promoted x, Dims dims, bool keepdim) {
  return run(op::Reduce{Kind, dims, keepdim}, at_least_1d(x));
}

Array nonzero_count(const Array& x, Dims dims, bool keepdim) { return at_least_1d(truth_of(x)).sum(dims, keepdim); }

/// Here an empty list of dims reduces none.
Array has_any(const Array& x, std::optional<Dims> dims, bool keepdim) {
  return dims && dims->empty() ? truth_of(x) : nonzero_count(x, dims.value_or(Dims()), keepdim) != 0;
}

Array orderable(const Array& x) { return at_least_1d(x.dtype() == DType::boolean ? x.cast(DType::u8) : x); }

template <ArgKind Kind>
Array place_of_extreme(const Array& x, std::optional<std::int64_t> dim, bool keepdim) {
  if (dim) return run(op::ArgReduce{Kind, *dim, keepdim}, orderable(x));
  return with_rank(run(op::ArgReduce{Kind}, flat(orderable(x))), keepdim ? x.rank() : 0);
}

template <ArgKind Kind>
Arrays extreme_and_place(const Array& x, std::int64_t dim, bool keepdim) {
  const Array place = place_of_extreme<Kind>(x, dim, true);
  return {unless_kept(at_least_1d(x).gather(dim, place), dim, keepdim), unless_kept(place, dim, keepdim)};
}

/// The variance or its root, and the mean. `unbiased` is the older name of a correction of 1 or 0.
template <bool Root>
Arrays spread_and_mean(Operand given, Dims dims, std::optional<double> correction, double unbiased, bool keepdim) {
  const Array x = at_least_1d(given);
  const Array deviation = x - x.mean(dims, true);
  const Array freedom = at_least(x.scalar(reduced_count(x.shape(), dims)) - correction.value_or(unbiased), 0);
  const Array variance = (deviation * deviation).sum(dims, keepdim) / freedom;
  return {Root ? root_or_zero(variance) : variance, x.mean(dims, keepdim)};
}

template <class Combine>
Array running(const Array& x, std::int64_t dim, const Combine& combine) {
  return inclusive_scan<Interpreted>({at_least_1d(x)}, dim,
                                     [&](const Arrays& a, const Arrays& b) { return Arrays{combine(a[0], b[0])}; })[0];
}

/// Of equal values the last counts, and a NaN stays.
template <CompareKind Beats>
Arrays running_extreme(const Array& given, std::int64_t dim) {
  const Array x = at_least_1d(given);
  const Array places = counting(x.size(dim)).per_channel(x.rank() - x.shape().axis(dim) + 1).expand(x.shape());
  const Array best = inclusive_scan<Interpreted>({x.detach(), places}, dim, [](const Arrays& a, const Arrays& b) {
    const Array is_later = run(op::Compare{Beats}, b[0], a[0]) | is_nan(b[0]);
    return Arrays{where(is_later, b[0], a[0]), where(is_later, b[1], a[1])};
  })[1];
  return {x.gather(dim, best), best};
}

Array all_but_first(const Array& x, std::int64_t dim) { return x.slice(dim, 1, INT64_MAX); }
Array all_but_last(const Array& x, std::int64_t dim) { return x.slice(dim, 0, -1); }

Array differences(Operand given, std::int64_t n, std::int64_t dim, std::optional<Operand> before,
                  std::optional<Operand> after) {
  Array x = std::move(given);
  if (before) x = Array::concat({*before, x}, dim);
  if (after) x = Array::concat({x, *after}, dim);
  for (std::int64_t i = 0; i < n && x.size(dim) > 0; ++i) x = all_but_first(x, dim) - all_but_last(x, dim);
  return x;
}

Array trapezoids(const Array& y, std::optional<Operand> x, Scalar dx, std::int64_t dim) {
  const Array heights = (all_but_first(y, dim) + all_but_last(y, dim)) * 0.5;
  if (!x) return heights * dx;
  const Array places = x->rank() == 1 ? x->per_channel(y.rank() - y.shape().axis(dim) + 1) : *x;
  const std::int64_t from_end = axis_of(y, dim) - y.ndim();
  return heights * (all_but_first(places, from_end) - all_but_last(places, from_end));
}

void add_running(OperatorTable& table) {
  table.add_linear("cumsum(self, dim)", [](Operand x, std::int64_t dim) { return at_least_1d(x).cumsum(dim); });
  table.add("cumprod(self, dim)", [](Operand x, std::int64_t dim) { return running(x, dim, std::multiplies()); });
  table.add("logcumsumexp(self, dim)", [](Operand x, std::int64_t dim) { return running(x, dim, log_add_exp); });
  table.add("cummax(self, dim)", running_extreme<CompareKind::ge>);
  table.add("cummin(self, dim)", running_extreme<CompareKind::le>);
  table.add_linear("diff(self, n=1, dim=-1, prepend=None, append=None)", differences);
  table.add("trapezoid|trapz(y, x=None, dx=1, dim=-1)",
            [](Operand y, std::optional<Operand> x, Scalar dx, std::int64_t dim) {
              return trapezoids(y, std::move(x), dx, dim).sum({axis_of(y, dim) - y.ndim()});
            });
  table.add("cumulative_trapezoid(y, x=None, dx=1, dim=-1)",
            [](Operand y, std::optional<Operand> x, Scalar dx, std::int64_t dim) {
              return trapezoids(y, std::move(x), dx, dim).cumsum(axis_of(y, dim) - y.ndim());
            });
}

}  // namespace

void add_reductions(OperatorTable& table) {
  table.add_linear("sum(self, dim=[], keepdim=False)", reduced<ReduceKind::sum>);
  table.add_linear("mean(self, dim=[], keepdim=False)", reduced<ReduceKind::mean>);
  table.add_linear("sum_to_size(self, size)", [](Promoted x, Dims size) {
    require(broadcast_shapes(size, x.shape()) == x.shape(), "{} does not broadcast to {}", size, x.shape());
    return std::move(x).sum_to(size);
  });
  table.add_linear("trace(self)", [](Promoted x) { return diagonal_of(x, 0, 0, 1).sum(); });
  table.add("nansum(self, dim=[], keepdim=False)",
            [](Operand x, Dims dims, bool keepdim) { return at_least_1d(where(is_nan(x), 0, x)).sum(dims, keepdim); });
  table.add("nanmean(self, dim=[], keepdim=False)", [](Operand x, Dims dims, bool keepdim) {
    return at_least_1d(where(is_nan(x), 0, x)).sum(dims, keepdim) /
           nonzero_count(~is_nan(x), dims, keepdim).cast(x.dtype());
  });
  table.add("prod(self, dim=[], keepdim=False)",
            [](Operand x, Dims dims, bool keepdim) { return run(op::Prod{dims, keepdim}, at_least_1d(x)); });
  table.add("logsumexp|special_logsumexp(self, dim, keepdim=False)",
            [](Operand x, Dims dims, bool keepdim) { return run(op::LogSumExp{dims, keepdim}, at_least_1d(x)); });
  table.add("count_nonzero(self, dim=[], keepdim=False)", nonzero_count);
  table.add("any(self, dim=None, keepdim=False)", has_any);
  table.add("all(self, dim=None, keepdim=False)",
            [](Array x, std::optional<Dims> dims, bool keepdim) { return ~has_any(~truth_of(x), dims, keepdim); });

  table.add("max(self, dim, keepdim=False)", extreme_and_place<ArgKind::argmax>);
  table.add("min(self, dim, keepdim=False)", extreme_and_place<ArgKind::argmin>);
  table.add("amax|max(self, dim=[], keepdim=False)", reduced<ReduceKind::max>);
  table.add("amin|min(self, dim=[], keepdim=False)", reduced<ReduceKind::min>);
  table.add("aminmax(self, dim=[], keepdim=False)", [](Array x, Dims dims, bool keepdim) {
    return Arrays{at_least_1d(x).min(dims, keepdim), at_least_1d(x).max(dims, keepdim)};
  });
  table.add("argmax(self, dim=None, keepdim=False)", place_of_extreme<ArgKind::argmax>);
  table.add("argmin(self, dim=None, keepdim=False)", place_of_extreme<ArgKind::argmin>);

  table.add("var|var_mean(self, dim=[], correction=None, unbiased=True, keepdim=False)", spread_and_mean<false>);
  table.add("std|std_mean(self, dim=[], correction=None, unbiased=True, keepdim=False)", spread_and_mean<true>);
  add_running(table);
}

}  // namespace kiln::detail::pt2
