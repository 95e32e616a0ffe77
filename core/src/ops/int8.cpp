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

}  // namespace kiln::op
