// Sorting, and what follows from the order of values.

#include "kiln/tensor/order.hpp"

#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

Arrays sorted_with_places(const Array& x, std::int64_t dim, bool descending) {
  const Array numbers = at_least_1d(x.dtype() == DType::boolean ? x.cast(DType::u8) : x);
  const auto [values, places] = apply<Interpreted>(op::Sort{dim, descending}, numbers);
  return {values, places};
}

template <bool SkipsNan>
Arrays median_along(const Array& x, std::int64_t dim, bool keepdim) {
  const auto [values, places] = median(at_least_1d(x), dim, SkipsNan);
  return {unless_kept(values, dim, keepdim), unless_kept(places, dim, keepdim)};
}

/// All the elements that equal it share its gradient.
template <bool SkipsNan>
Array median_of_all(const Array& x) {
  Array middle = median(flat(x).detach(), 0, SkipsNan)[0];
  if (!is_float(x.dtype())) return middle;
  const Array is_middle = (flat(x) == middle).cast(x.dtype());
  return middle + (zeros_with_gradient(flat(x)) * is_middle).sum() / at_least(is_middle.sum(), 1);
}

template <bool SkipsNan>
Array quantiles_of(const Array& x, Promoted q, std::optional<std::int64_t> dim, bool keepdim, std::string method) {
  require_one_of(method, {"linear", "lower", "higher", "nearest", "midpoint"});
  const Dims dims = dim && x.rank() > 0 ? Dims{*dim} : Dims();
  const Array sorted = merged_at_end(x, dims).sort(-1)[0];
  const Array numbers = (~is_nan(sorted)).sum({-1}, true).cast(x.dtype());
  Array place = flat(q) * at_least(numbers - 1, 0);
  if (!SkipsNan) place = where(numbers < sorted.size(-1), sorted.size(-1) - 1, place);
  if (method == "lower") place = floor(place);
  if (method == "higher") place = ceil(place);
  if (method == "nearest") place = round(place);
  const Array below = sorted.gather(-1, floor(place).cast(DType::i64));
  const Array above = sorted.gather(-1, ceil(place).cast(DType::i64));
  const Array share = method == "midpoint" ? place.scalar(0.5) : place - floor(place);
  const Array result = movedim(below + (above - below) * share, -1, 0);
  return result.reshape(q.shape() + (keepdim ? reduced_shape(x.shape(), dims) : result.shape().from(1)));
}

Array insertion_places(Argument given, Argument sought, bool /*out_int32*/, bool right, std::string side,
                       MaybeArray sorter) {
  require_one_of(side, {"left", "right"});
  const auto [rows, values] = in_common_dtype(given, sought);
  return searchsorted(sorter ? rows.gather(-1, *sorter) : rows, values, right || side == "right");
}

}  // namespace

void add_order(OperatorTable& table) {
  table.add("sort(self, dim=-1, descending=False)", sorted_with_places);
  table.add("msort(self, dim=0, descending=False)", sorted_with_places);
  table.add("argsort(self, dim=-1, descending=False)",
            [](Array x, std::int64_t dim, bool descending) { return sorted_with_places(x, dim, descending)[1]; });
  table.add("topk(self, k, dim=-1, largest=True, sorted=True)",
            [](Array x, SymInt k, std::int64_t dim, bool largest, bool) {
              const auto [values, places] = apply<Interpreted>(op::TopK{k, dim, largest}, at_least_1d(x));
              return Arrays{values, places};
            });
  table.add("kthvalue(self, k, dim=-1, keepdim=False)", [](Array x, SymInt k, std::int64_t dim, bool keepdim) {
    require(k > 0, "k is {}", k);
    const auto kth = [&](const Array& all) { return unless_kept(all.slice(dim, k - 1, k), dim, keepdim); };
    return map_operand(kth, sorted_with_places(x, dim, false));
  });
  table.add("median(self)", median_of_all<false>);
  table.add("nanmedian(self)", median_of_all<true>);
  table.add("median(self, dim, keepdim=False)", median_along<false>);
  table.add("nanmedian(self, dim, keepdim=False)", median_along<true>);
  table.add("quantile(self, q, dim=None, keepdim=False, interpolation='linear')", quantiles_of<false>);
  table.add("nanquantile(self, q, dim=None, keepdim=False, interpolation='linear')", quantiles_of<true>);
  table.add("_unique2(self, sorted=True, return_inverse=False, return_counts=False)", [](Array x, bool, bool, bool) {
    const auto [values, inverse, counts] = unique(flat(x.dtype() == DType::boolean ? x.cast(DType::u8) : x.detach()));
    return Arrays{values, inverse.reshape(x.shape()), counts};
  });
  table.add("searchsorted(sorted_sequence, self, out_int32=False, right=False, side='left', sorter=None)",
            insertion_places);
  table.add("bucketize(boundaries, self, out_int32=False, right=False, side='left', sorter=None)", insertion_places);
}

}  // namespace kiln::detail::pt2
