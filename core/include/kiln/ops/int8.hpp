#pragma once

#include "kiln/ops/value.hpp"

namespace kiln::op {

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
