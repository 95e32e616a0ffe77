#include "kiln/ops/matmul.hpp"

#include "check.hpp"

namespace kiln::op {

using detail::Check;

TensorMeta MatrixProduct::infer(const TensorMeta& a, const TensorMeta& b) {
  Check{name}(a.shape.rank() > 1 && b.shape.rank() > 1, "{} and {} must both have at least 2 axes", a.shape, b.shape);
  return Matmul::infer(a, b);
}

TensorMeta Matmul::infer(const TensorMeta& a, const TensorMeta& b) {
  const Check check(name);
  check.is_float("input", a);
  check.goes_with(a, "second operand", b);
  check(a.shape.rank() > 0 && b.shape.rank() > 0, "{} and {} must both have an axis", a.shape, b.shape);
  const Shape left = a.shape.rank() > 1 ? a.shape : Shape{1} + a.shape;
  const Shape right = b.shape.rank() > 1 ? b.shape : b.shape + Shape{1};
  check(left.size(-1) == right.size(-2), "{} has {} columns, but {} has {} rows", a.shape, left.size(-1), b.shape,
        right.size(-2));
  Dims sizes = check.broadcast(left.before(left.rank() - 2), right.before(right.rank() - 2)).dims();
  if (a.shape.rank() > 1) sizes.push_back(left.size(-2));
  if (b.shape.rank() > 1) sizes.push_back(right.size(-1));
  return a.with(check.shape(sizes));
}

TensorMeta Linear::infer(const TensorMeta& x, const TensorMeta& weight, const OptionalMeta& bias) {
  const Check check(name);
  check.is_float("input", x);
  check.goes_with(x, "weight", weight);
  check.has_rank("weight", weight, 2);
  check(x.shape.rank() > 0, "the input has no axis; expected [..., {}]", weight.shape[1]);
  check(x.shape.size(-1) == weight.shape[1], "the input {} has {} features, but the weight {} expects {}", x.shape,
        x.shape.size(-1), weight.shape, weight.shape[1]);
  if (bias) check.matches("bias", *bias, x.with(Shape{weight.shape[0]}));
  return x.with(x.shape.with(x.shape.rank() - 1, weight.shape[0]));
}

}  // namespace kiln::op
