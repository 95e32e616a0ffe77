#pragma once

#include <numbers>

#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/reduce.hpp"

/// Elementwise functions composed of the basic ops.
namespace kiln {

/// `torch.log2`: the base-2 logarithm of each element.
auto log2(const FloatTensor auto& x) {
  return detail::in_wide(x, [](const auto& wide) { return log(wide) / std::numbers::ln2; });
}
/// `torch.log10`: the base-10 logarithm of each element.
auto log10(const FloatTensor auto& x) {
  return detail::in_wide(x, [](const auto& wide) { return log(wide) / std::numbers::ln10; });
}
/// `torch.exp2`: 2 to the power of each element.
auto exp2(FloatTensor auto x) { return pow(2, std::move(x)); }
/// `torch.trunc`: rounds each element toward zero.
auto trunc(const FloatTensor auto& x) { return where(x < 0, ceil(x), floor(x)); }

/// `torch.logaddexp`: log(exp(a) + exp(b)) without overflow, broadcast.
auto logaddexp(const FloatTensor auto& a, const FloatTensor auto& b) {
  const auto x = a.to(accumulator_of(a.dtype()));
  const auto y = b.to(accumulator_of(b.dtype()));
  const auto gap = where((x == y) & isinf(x), 0, x - y);  // equal infinities would give NaN
  return (where(gap > 0, x, y) + log1p(exp(where(gap > 0, -gap, gap)))).to(detail::promoted_dtype(a.meta(), b.meta()));
}

/// `torch.lerp`: `start + weight * (end - start)`, exact at both ends. `weight` is a number or a tensor.
auto lerp(const FloatTensor auto& start, const FloatTensor auto& end, const TensorOrNumber auto& weight) {
  // The gap between two 16-bit numbers may not fit in 16 bits.
  const DType dtype = detail::promoted_dtype(start.meta(), end.meta());
  const auto from = start.to(accumulator_of(dtype));
  const auto to = end.to(accumulator_of(dtype));
  const auto gap = to - from;
  if constexpr (AnyTensor<std::remove_cvref_t<decltype(weight)>>) {
    return where(weight < 0.5, from + gap * weight, to - gap * (1 - weight)).to(dtype);
  } else {
    const double share = Scalar(weight).real();
    return (share < 0.5 ? from + gap * share : to - gap * (1 - share)).to(dtype);
  }
}

/// `torch.nan_to_num`: replaces NaN by `nan`, and the infinities by the dtype's largest and lowest finite numbers.
auto nan_to_num(const FloatTensor auto& x, double nan = 0) {
  const double largest = detail::facts_of(x.dtype()).largest;
  return where(isnan(x), nan, clamp(x, -largest, largest));
}

/// The tolerances of `isclose` and `allclose`.
struct CloseOptions {
  static constexpr std::string_view type_name = "CloseOptions";

  /// The tolerance relative to the second operand.
  double rtol = 1e-5;
  /// The absolute tolerance.
  double atol = 1e-8;
  /// Whether NaN is close to NaN.
  bool equal_nan = false;
};

/// `torch.isclose`: a mask of where `|a - b| <= atol + rtol * |b|`, broadcast. An infinity is close only to itself.
auto isclose(const FloatTensor auto& a, const FloatTensor auto& b, const CloseOptions& options = {}) {
  const auto wide = b.to(accumulator_of(b.dtype()));
  const auto gap = abs(a.to(accumulator_of(a.dtype())) - wide);
  const auto close = (a == b) | (isfinite(gap) & (gap <= abs(wide) * options.rtol + options.atol));
  return options.equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

/// `torch.allclose`: whether `isclose` is true everywhere.
bool allclose(const FloatTensor auto& a, const FloatTensor auto& b, const CloseOptions& options = {}) {
  return all(isclose(a, b, options)).item();
}

/// `torch.equal`: whether the shapes and all values are the same.
bool equal(const AnyTensor auto& a, const AnyTensor auto& b) { return a.shape() == b.shape() && all(a == b).item(); }

}  // namespace kiln
