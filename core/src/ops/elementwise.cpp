#include "kiln/ops/elementwise.hpp"

#include "check.hpp"

namespace kiln::op {

using detail::Check;

TensorMeta Unary::infer(const TensorMeta& x) const {
  const Check check(to_string(kind));
  if (kind == UnaryKind::logical_not)
    check(x.dtype == DType::boolean, "the input is {}, but must hold bools", x);
  else if (detail::takes_integers(kind))
    check.is_numeric("input", x);
  else
    check.is_float("input", x);
  return x;
}

TensorMeta Binary::infer(const TensorMeta& a, const TensorMeta& b) const {
  const Check check(to_string(kind));
  if (kind == BinaryKind::logical_and || kind == BinaryKind::logical_or)
    check(a.dtype == DType::boolean, "the input is {}, but must hold bools", a);
  else if (detail::is_integer_division(kind))
    check(is_integer(a.dtype), "the input is {}, but must hold integers", a);
  else if (kind == BinaryKind::div || kind == BinaryKind::pow)
    check.is_float("input", a);
  else
    check.is_numeric("input", a);
  check.goes_with(a, "second operand", b);
  return a.with(check.broadcast(a.shape, b.shape));
}

TensorMeta Compare::infer(const TensorMeta& a, const TensorMeta& b) const {
  const Check check(to_string(kind));
  check.goes_with(a, "second operand", b);
  return {check.broadcast(a.shape, b.shape), DType::boolean, a.device};
}

TensorMeta Where::infer(const TensorMeta& condition, const TensorMeta& a, const TensorMeta& b) {
  const Check check(name);
  check.goes_with(a, "condition", condition, DType::boolean);
  check.goes_with(a, "alternative", b);
  return a.with(check.broadcast(check.broadcast(a.shape, b.shape), condition.shape));
}

TensorMeta AddScaled::infer(const TensorMeta& a, const TensorMeta& b) {
  const Check check(name);
  check.is_float("input", a);
  check.matches("second operand", b, a);
  return a;
}

}  // namespace kiln::op
