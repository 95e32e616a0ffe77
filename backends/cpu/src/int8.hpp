#pragma once

#include "deferred.hpp"
#include "int8_layout.hpp"
#include "matrix.hpp"

/// Matrices that `op::RoundToInt8` has made. Their handles hold only bytes and scales. Linear layers and embeddings
/// read those, and any other kernel gets a temporary copy in f32.
namespace kiln::detail::cpu {

/// [rows, depth] with its groups along the depth, in the panels of `Int8Product`.
class Int8Matrix {
 public:
  explicit Int8Matrix(const Matrix<float>& values);

  Index rows() const { return rows_; }
  /// A view of `count` rows from `first` on, which is a multiple of the panel width.
  Int8Matrix with_rows(Index first, Index count) const;

  void read_row(Index row, float* out) const;
  /// c = a times the transpose of this, with the rows of `a`, which are contiguous, rounded as this was.
  void multiply(const Matrix<float>& a, const Finish* finish, float* c) const;

 private:
  Index rows_;
  Index depth_;
  Int8Layout layout_;
  std::shared_ptr<const Buffer<std::byte>> memory_;
  std::byte* panels_;
};

/// The matrix behind `x`, if there is one and its groups lie along `axis` of `x`.
std::shared_ptr<const Int8Matrix> int8_matrix_along(std::size_t axis, const Handle& x);

/// Views that stay int8. These return `nullopt` if there is none.
std::optional<Handle> permuted_int8(const op::Permute& op, const Handle& x);
std::optional<Handle> sliced_int8(const op::Slice& op, const Handle& x);

}  // namespace kiln::detail::cpu
