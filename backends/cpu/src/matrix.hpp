#pragma once

#include "arithmetic.hpp"
#include "product.hpp"

/// Strided matrices, and their products within one thread of a larger kernel.
namespace kiln::detail::cpu {

template <class T>
struct Matrix {
  T* data;
  Index rows;
  Index columns;
  Index row_stride;
  Index column_stride;

  static Matrix last_two_axes(const Array& x, Index offset) {
    return {x.as<T>() + offset, x.shape().size(-2), x.shape().size(-1), x.strides[x.rank() - 2],
            x.strides[x.rank() - 1]};
  }
  T* row(Index i) const { return data + i * row_stride; }
  Matrix with_rows(Index first, Index count) const { return {row(first), count, columns, row_stride, column_stride}; }
  Matrix with_columns(Index first, Index count) const { return transposed().with_rows(first, count).transposed(); }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

/// c = a b on the calling thread, without packing. The rows of `a` and `c` are contiguous, and so are the columns of
/// `b`.
inline void multiply_as_dots(const Matrix<float>& a, const Matrix<float>& b, const Matrix<float>& c) {
  simd().dot_products({.rows = a.rows,
                       .columns = c.columns,
                       .depth = a.columns,
                       .a = a.data,
                       .a_stride = a.row_stride,
                       .b = b.data,
                       .b_stride = b.column_stride,
                       .c = c.data,
                       .c_stride = c.row_stride});
}

/// c = a b, or c += a b, on the calling thread. The rows of `c` are contiguous.
void multiply_serially(const Matrix<float>& a, const Matrix<float>& b, const Matrix<float>& c, bool accumulates,
                       Arithmetic arithmetic);

/// The right-hand matrix of many such products, which is packed once if that pays for products of `rows` rows.
class SharedMatrix {
 public:
  SharedMatrix(const Matrix<float>& b, Index rows, Arithmetic arithmetic);

  /// As `multiply_serially`. If `a` and `c` are too narrow for this matrix, its first rows and columns are used.
  void multiply(const Matrix<float>& a, const Matrix<float>& c, bool accumulates = false) const;

 private:
  Matrix<float> b_;
  Arithmetic arithmetic_;
  std::optional<Buffer<float>> packed_;
};

}  // namespace kiln::detail::cpu
