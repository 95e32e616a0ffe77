#include "matrix.hpp"

namespace kiln::detail::cpu {
namespace {

/// With fewer rows, a product is bound by reading the right matrix, and packing it gains nothing.
constexpr Index rows_worth_packing = 4;

RightMatrix<float> as_right(const Matrix<float>& b, Index columns, Arithmetic arithmetic) {
  return {b.data, {{b.rows}, {b.row_stride}}, columns, b.column_stride, arithmetic == Arithmetic::bf16};
}

void multiply_with(const Matrix<float>& a, const Matrix<float>& b, const float* packed_b, const Matrix<float>& c,
                   bool accumulates, Arithmetic arithmetic) {
  if (a.rows < rows_worth_packing && packed_b == nullptr) arithmetic = Arithmetic::f32;
  if (a.rows < rows_worth_packing && packed_b == nullptr && !accumulates && a.column_stride == 1 && b.row_stride == 1)
    return multiply_as_dots(a, b, c);
  Product<float>{.a = a.data,
                 .a_rows = {{a.rows}, {a.row_stride}},
                 .a_depth = {{a.columns}, {a.column_stride}},
                 .b = as_right(b, c.columns, arithmetic),
                 .c = c.data,
                 .c_rows = {{c.rows}, {c.row_stride}},
                 .packed_b = packed_b,
                 .accumulates = accumulates}
      .run(1);
}

}  // namespace

void multiply_serially(const Matrix<float>& a, const Matrix<float>& b, const Matrix<float>& c, bool accumulates,
                       Arithmetic arithmetic) {
  multiply_with(a, b, nullptr, c, accumulates, arithmetic);
}

SharedMatrix::SharedMatrix(const Matrix<float>& b, Index rows, Arithmetic arithmetic) : b_(b), arithmetic_(arithmetic) {
  if (rows < rows_worth_packing) return;
  const RightMatrix<float> right = as_right(b, b.columns, arithmetic);
  right.pack(packed_.emplace(right.packed_size()).get(), 1);
}

void SharedMatrix::multiply(const Matrix<float>& a, const Matrix<float>& c, bool accumulates) const {
  multiply_with(a, b_, packed_ ? packed_->get() : nullptr, c, accumulates, arithmetic_);
}

}  // namespace kiln::detail::cpu
