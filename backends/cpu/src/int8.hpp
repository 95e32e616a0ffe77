#pragma once

#include "deferred.hpp"
#include "int8_layout.hpp"
#include "matrix.hpp"

/// Matrices that `op::RoundWeights` has made. Their handles hold only levels and scales. Linear layers and embeddings
/// read those, and any other kernel gets a temporary copy in f32.
namespace kiln::detail::cpu {

/// [rows, depth] with its groups along the depth, in the panels of `Int8Product`.
class QuantizedMatrix {
 public:
  QuantizedMatrix(const Matrix<float>& values, Rounding rounding);
  /// The rows of all `parts`, which have one depth and rounding. All but the last have whole panels.
  explicit QuantizedMatrix(const std::vector<std::shared_ptr<const QuantizedMatrix>>& parts);

  Index rows() const { return rows_; }
  Rounding rounding() const { return layout_.rounding; }
  /// A view of `count` rows from `first` on, which is a multiple of the panel width.
  QuantizedMatrix with_rows(Index first, Index count) const;

  void read_row(Index row, float* out) const;
  /// c = a times the transpose of this, with the rows of `a`, which are contiguous, rounded to 8 bits in the same
  /// groups.
  void multiply(const Matrix<float>& a, const Finish* finish, float* c) const;

  ///@{
  /// The two stages of that, on the calling thread. A rounded row has `layout().row_words()`.
  void round_row(const float* a, std::int32_t* rounded) const;
  void multiply_panels(Index rows, const std::int32_t* rounded, Index first_panel, Index last_panel, float* c) const;
  ///@}
  const Int8Layout& layout() const { return layout_; }

 private:
  Index rows_;
  Index depth_;
  Int8Layout layout_;
  std::shared_ptr<const Buffer<std::byte>> memory_;
  std::byte* panels_;
};

/// The matrix behind `x`, if there is one and its groups lie along `axis` of `x`.
std::shared_ptr<const QuantizedMatrix> quantized_matrix_along(std::size_t axis, const Handle& x);

/// `a` [..., rows] times the matrix `b` [rows, depth], whose groups do not lie along the sum, as in the gradient of a
/// linear layer's input. Only a slab of `b` is in f32 at a time. Returns `nullopt` if `b` is not such a matrix, or is
/// one slab.
std::optional<Handle> product_in_slabs(const Handle& a, const Handle& b);

/// Views that stay quantized. These return `nullopt` if there is none.
std::optional<Handle> permuted_quantized(const op::Permute& op, const Handle& x);
std::optional<Handle> sliced_quantized(const op::Slice& op, const Handle& x);
/// The same for a matrix that is put together from its rows.
std::optional<Handle> concatenated_quantized(const op::Concat& op, const TensorMeta& whole,
                                             const std::vector<Handle>& parts);

}  // namespace kiln::detail::cpu
