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

/// The functions of `op::SpecialBinary`.
enum class SpecialBinaryKind : std::uint8_t { atan2, fmod };
constexpr auto names_of(SpecialBinaryKind) { return names("atan2", "fmod"); }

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

/// `torch.atan2` or `torch.fmod` of floats. The operands broadcast.
struct SpecialBinary {
  static constexpr std::string_view name = "special_binary";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  SpecialBinaryKind kind = SpecialBinaryKind::atan2;  ///< Which function.

  TensorMeta infer(const TensorMeta& a, const TensorMeta& b) const;
  ///@{
  /// The function on the host, for operands of one shape.
  double compute(double a, double b) const;
  TensorData compute(const TensorData& a, const TensorData& b) const;
  ///@}

  template <class B>
  Result<B, SpecialBinary> decompose(const Value<B>& a, const Value<B>& b) const {
    const Shape shape = infer(a.meta(), b.meta()).shape;
    return Value<B>::from(compute(B::read(a.expand(shape)), B::read(b.expand(shape))), a.device());
  }
};

}  // namespace op
}  // namespace kiln
