#pragma once

#include "kiln/ops/value.hpp"

/// Elementwise functions that a backend need not have. Without a kernel, they are computed on the host, in f64.
namespace kiln {

/// The functions of `op::Special`, named as in PyTorch.
enum class SpecialKind : std::uint8_t {
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  erfc,
  erfinv,
  lgamma,
  polygamma
};
constexpr auto names_of(SpecialKind) {
  return names("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "erfc", "erfinv", "lgamma",
               "polygamma");
}

namespace op {

/// An inverse, hyperbolic or special function of floats.
struct Special {
  static constexpr std::string_view name = "special";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  SpecialKind kind = SpecialKind::asin;  ///< Which function.
  std::int64_t order = 0;                ///< For `polygamma`: which derivative of the digamma function it is.

  TensorMeta infer(const TensorMeta& x) const;
  ///@{
  /// The function on the host.
  double compute(double x) const;
  TensorData compute(const TensorData& x) const;
  ///@}

  template <class B>
  Result<B, Special> decompose(const Value<B>& x) const {
    return Value<B>::from(compute(B::read(x)), x.device());
  }
};

/// `torch.atan2`: the angle of the point (`x`, `y`), from -pi to pi. The operands broadcast.
struct Atan2 {
  static constexpr std::string_view name = "atan2";
  static constexpr Gradient gradient = Gradient::rule;

  static TensorMeta infer(const TensorMeta& y, const TensorMeta& x);
  /// The function on the host, for operands of one shape.
  static TensorData compute(const TensorData& y, const TensorData& x);

  template <class B>
  Result<B, Atan2> decompose(const Value<B>& y, const Value<B>& x) const {
    const Shape shape = infer(y.meta(), x.meta()).shape;
    return Value<B>::from(compute(B::read(y.expand(shape)), B::read(x.expand(shape))), y.device());
  }
};

}  // namespace op
}  // namespace kiln
