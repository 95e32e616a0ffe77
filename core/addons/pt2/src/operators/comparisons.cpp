// Operators that give bools.

#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

template <CompareKind Kind>
Array compared(Argument left, Argument right) {
  const auto [a, b] = in_common_dtype(left, right);
  return run(op::Compare{Kind}, a, b);
}

Array are_close(Argument left, Argument right, double rtol, double atol, bool equal_nan) {
  const auto [x, y] = in_common_dtype(left, right);
  const DType wide = is_float(x.dtype()) ? accumulator_of(x.dtype()) : DType::f64;
  const Array gap = abs(x.cast(wide) - y.cast(wide));
  const Array close = (x == y) | ((gap < infinity) & (gap <= abs(y.cast(wide)) * rtol + atol));
  return equal_nan ? close | (is_nan(x) & is_nan(y)) : close;
}

Array is_among(Argument left, Argument right, bool /*assume_unique*/, bool inverts) {
  const auto [elements, choices] = in_common_dtype(left, right);
  const Array matches = (elements.unsqueeze(-1) == flat(choices)).sum({-1});
  return inverts ? matches == 0 : matches != 0;
}

}  // namespace

void add_comparisons(OperatorTable& table) {
  table.add("eq(self, other)", compared<CompareKind::eq>);
  table.add("ne|not_equal(self, other)", compared<CompareKind::ne>);
  table.add("lt|less(self, other)", compared<CompareKind::lt>);
  table.add("le|less_equal(self, other)", compared<CompareKind::le>);
  table.add("gt|greater(self, other)", compared<CompareKind::gt>);
  table.add("ge|greater_equal(self, other)", compared<CompareKind::ge>);
  table.add("isclose(self, other, rtol=0.00001, atol=0.00000001, equal_nan=False)", are_close);
  table.add("isin(elements, test_elements, assume_unique=False, invert=False)", is_among);
  table.add("isin(elements, test_element, assume_unique=False, invert=False)", is_among);

  table.add("logical_not(self)", [](Array x) { return ~truth_of(x); });
  table.add("logical_and(self, other)", [](Array a, Array b) { return truth_of(a) & truth_of(b); });
  table.add("logical_or(self, other)", [](Array a, Array b) { return truth_of(a) | truth_of(b); });
  table.add("logical_xor(self, other)", [](Array a, Array b) { return truth_of(a) != truth_of(b); });

  table.add("isnan(self)", [](Array x) { return is_nan(x); });
  table.add("isinf(self)", is_infinite);
  table.add("isfinite(self)", [](Array x) { return ~(is_nan(x) | is_infinite(x)); });
  table.add("isposinf(self)", [](Array x) { return is_infinite(x) & (x > 0); });
  table.add("isneginf(self)", [](Array x) { return is_infinite(x) & (x < 0); });
}

}  // namespace kiln::detail::pt2
