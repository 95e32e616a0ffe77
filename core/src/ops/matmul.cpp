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
  const std::int64_t columns = left.sym_size(-1).example();
  const std::int64_t rows = right.sym_size(-2).example();
  check(columns == rows, "{} has {} columns, but {} has {} rows", a.shape, columns, b.shape, rows);
  Dims sizes = check.broadcast(left.before(left.rank() - 2), right.before(right.rank() - 2)).dims();
  if (a.shape.rank() > 1) sizes.push_back(left.sym_size(-2));
  if (b.shape.rank() > 1) sizes.push_back(right.sym_size(-1));
  return a.with(check.shape(sizes));
}

TensorMeta Linear::infer(const TensorMeta& x, const TensorMeta& weight, const OptionalMeta& bias) {
  const Check check(name);
  check.is_float("input", x);
  check.goes_with(x, "weight", weight);
  check.has_rank("weight", weight, 2);
  const std::int64_t expected = weight.shape.sym_size(1).example();
  check(x.shape.rank() > 0, "the input has no axis; expected [..., {}]", expected);
  const std::int64_t features = x.shape.sym_size(-1).example();
  check(features == expected, "the input {} has {} features, but the weight {} expects {}", x.shape, features,
        weight.shape, expected);
  if (bias) check.matches("bias", *bias, x.with(weight.shape.before(1)));
  return x.with(x.shape.with(x.shape.rank() - 1, weight.shape.sym_size(0)));
}

}  // namespace kiln::op
