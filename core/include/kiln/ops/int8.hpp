#pragma once

#include <limits>

#include "kiln/ops/value.hpp"

namespace kiln::op {

/// Rounds an f32 matrix to values that take 8.5 bits each. Along `dim`, each group of 32 shares a scale: its greatest
/// magnitude over 127, rounded to bf16. Each value becomes the nearest whole multiple of that, so a second rounding
/// changes nothing. A NaN or an infinity turns its group into NaN.
///
/// A backend may keep the result in that form. A product that sums along `dim` may then round its other operand
/// likewise, and multiply integers.
struct RoundToInt8 {
  static constexpr std::string_view name = "round_to_int8";
  static constexpr Gradient gradient = Gradient::none;
  /// The values that share a scale. So few keep an outlier from spoiling a whole row.
  static constexpr std::int64_t group = 32;
  /// The greatest multiple. -128 is left out, so that the range is symmetric.
  static constexpr int largest = 127;
  std::int64_t dim = 1;  ///< The axis that the groups lie along.

  TensorMeta infer(const TensorMeta& matrix) const;

  template <class B>
  Result<B, RoundToInt8> decompose(const Value<B>& matrix) const {
    if (matrix.shape().numel() == 0) return matrix;
    const Value<B> rows = matrix.transpose(dim, 1);
    const Shape filled_up = rows.shape().with(1, (rows.size(1) + group - 1) / group * group);
    const Value<B> groups =
        Value<B>(apply<B>(SliceAssign{{1, 0, rows.size(1)}}, Value<B>::full(rows.meta().with(filled_up), 0), rows))
            .reshape({filled_up.numel() / group, group});
    const Value<B> scales = (abs(groups).max({1}, true) / largest).cast(DType::bf16).widened();
    const Value<B> multiples = apply<B>(Unary{UnaryKind::round}, groups / scales);
    const Value<B> rounded = where(scales < std::numeric_limits<float>::min(), 0, multiples * scales);
    return rounded.reshape(filled_up).slice(1, 0, rows.size(1)).transpose(dim, 1);
  }
};

/// The exact product (a - a_zero) (b - b_zero), as in ONNX's `MatMulInteger`. `a` [M, K], `a_zero` [M], `b` [K, N] and
/// `b_zero` [N] are u8, and the result [M, N] is i32.
struct IntegerProduct {
  static constexpr std::string_view name = "integer_product";
  static constexpr Gradient gradient = Gradient::none;

  static TensorMeta infer(const TensorMeta& a, const TensorMeta& a_zero, const TensorMeta& b, const TensorMeta& b_zero);

  template <class B>
  Result<B, IntegerProduct> decompose(const Value<B>& a, const Value<B>& a_zero, const Value<B>& b,
                                      const Value<B>& b_zero) const {
    // 256 products of numbers up to 255 stay below 2^24, and so are exact in f32.
    constexpr std::int64_t piece = 256;
    const Value<B> left = a.cast(DType::f32) - a_zero.cast(DType::f32).unsqueeze(1);
    const Value<B> right = b.cast(DType::f32) - b_zero.cast(DType::f32);
    Value<B> sums = Value<B>::full({{a.size(0), b.size(1)}, DType::i32, a.device()}, 0);
    for (std::int64_t k = 0; k < a.size(1); k += piece)
      sums = std::move(sums) + matmul(left.slice(1, k, k + piece), right.slice(0, k, k + piece)).cast(DType::i32);
    return sums;
  }
};

}  // namespace kiln::op
