#include "kiln/ops/int8.hpp"

#include "check.hpp"

namespace kiln::op {

TensorMeta IntegerProduct::infer(const TensorMeta& a, const TensorMeta& a_zero, const TensorMeta& b,
                                 const TensorMeta& b_zero) {
  const detail::Check check(name);
  check(a.dtype == DType::u8, "the input is {}, but must be u8", a);
  check.goes_with(a, "second operand", b);
  check.has_rank("input", a, 2);
  check.has_rank("second operand", b, 2);
  check(a.shape[1] == b.shape[0], "{} has {} columns, but {} has {} rows", a.shape, a.shape[1], b.shape, b.shape[0]);
  check.matches("input's zero point", a_zero, a.with(a.shape.before(1)));
  check.matches("second operand's zero point", b_zero, a.with(Shape{b.shape[1]}));
  return {check.shape({a.shape.sym_size(0), b.shape[1]}), DType::i32, a.device};
}

TensorMeta IntegerLinear::infer(const TensorMeta& a, const TensorMeta& a_zero, const TensorMeta& b,
                                const TensorMeta& b_zero, const TensorMeta& scale, const OptionalMeta& bias) {
  const detail::Check check(name);
  check(a.shape.rank() > 0, "the input {} has no axes", a);
  const Shape leading = a.shape.before(a.shape.rank() - 1);
  const TensorMeta sums =
      IntegerProduct::infer(a.with(Shape{leading.sym_numel(), a.shape.sym_size(-1)}), a_zero, b, b_zero);
  const TensorMeta columns{sums.shape.from(1), DType::f32, a.device};
  check.matches("scale", scale, columns);
  if (bias) check.matches("bias", *bias, columns);
  return columns.with(leading + columns.shape);
}

std::array<TensorMeta, 3> QuantizeDynamically::infer(const TensorMeta& x) {
  const detail::Check check(name);
  check(x.dtype == DType::f32 && x.shape.example().numel() > 0, "the input is {}, but must be f32 and not empty", x);
  return {x.with(DType::u8), x.with(Shape{}), x.with(Shape{}).with(DType::u8)};
}

}  // namespace kiln::op
