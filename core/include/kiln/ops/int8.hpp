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

/// An `IntegerProduct` as floats, times `scale` [N] and plus `bias` [N]. `a` is [..., K], with one zero point for each
/// of its rows.
struct IntegerLinear {
  static constexpr std::string_view name = "integer_linear";
  static constexpr Gradient gradient = Gradient::decompose;

  static TensorMeta infer(const TensorMeta& a, const TensorMeta& a_zero, const TensorMeta& b, const TensorMeta& b_zero,
                          const TensorMeta& scale, const OptionalMeta& bias);

  template <class B>
  Result<B, IntegerLinear> decompose(const Value<B>& a, const Value<B>& a_zero, const Value<B>& b,
                                     const Value<B>& b_zero, const Value<B>& scale,
                                     const std::optional<Value<B>>& bias) const {
    const Value<B> sums = apply<B>(IntegerProduct{}, a.as_rows(), a_zero, b, b_zero);
    const Value<B> y = (sums.cast(DType::f32) * scale).reshape(a.shape().with(a.rank() - 1, b.size(1)));
    return bias ? y + *bias : y;
  }
};

/// ONNX's `DynamicQuantizeLinear`: the f32 `x` as u8, with the scale and the u8 zero point that span its range and 0.
struct QuantizeDynamically {
  static constexpr std::string_view name = "quantize_dynamically";
  static constexpr Gradient gradient = Gradient::decompose;

  static std::array<TensorMeta, 3> infer(const TensorMeta& x);

  template <class B>
  Result<B, QuantizeDynamically> decompose(const Value<B>& x) const {
    const auto within_a_byte = [](Value<B> steps) { return at_most(at_least(std::move(steps), 0), 255); };
    const Value<B> low = at_most(x.min(), 0);
    const Value<B> range = at_least(x.max(), 0) - low;
    const Value<B> scale = where(range == 0, 1, range / 255);
    const Value<B> zero_point = within_a_byte(round(-low / scale));
    return {within_a_byte(round(x / scale) + zero_point).cast(DType::u8), scale, zero_point.cast(DType::u8)};
  }
};

}  // namespace kiln::op
