#pragma once

#include <numbers>

#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/reduce.hpp"

/// Elementwise functions that are formulas of the basic ones. Each has the name and the meaning that it has in `torch`.
namespace kiln {

/// The logarithm to base 2.
auto log2(const FloatTensor auto& x) {
  return detail::in_wide(x, [](const auto& wide) { return log(wide) / std::numbers::ln2; });
}
/// The logarithm to base 10.
auto log10(const FloatTensor auto& x) {
  return detail::in_wide(x, [](const auto& wide) { return log(wide) / std::numbers::ln10; });
}
/// 2 to the power of `x`.
auto exp2(FloatTensor auto x) { return pow(2, std::move(x)); }
/// Rounds toward zero.
auto trunc(const FloatTensor auto& x) { return where(x < 0, ceil(x), floor(x)); }

/// log(exp(a) + exp(b)), without overflow.
auto logaddexp(const FloatTensor auto& a, const FloatTensor auto& b) {
  const auto gap = where((a == b) & isinf(a), 0, a - b);  // equal infinities would give NaN
  return where(gap > 0, a, b) + log1p(exp(where(gap > 0, -gap, gap)));
}

/// `start + weight * (end - start)`, exact at both ends. `weight` is a number or a tensor.
auto lerp(const FloatTensor auto& start, const FloatTensor auto& end, const TensorOrNumber auto& weight) {
  const auto gap = end - start;
  if constexpr (AnyTensor<std::remove_cvref_t<decltype(weight)>>) {
    return where(weight < 0.5, start + gap * weight, end - gap * (1 - weight));
  } else {
    const double share = Scalar(weight).real();
    return share < 0.5 ? start + gap * share : end - gap * (1 - share);
  }
}

/// `x` with `nan` for NaN, and the dtype's largest and lowest numbers for the infinities.
auto nan_to_num(const FloatTensor auto& x, double nan = 0) {
  const double largest = detail::facts_of(x.dtype()).largest;
  return where(isnan(x), nan, clamp(x, -largest, largest));
}

/// How close is close, for `isclose` and `allclose`.
struct CloseOptions {
  static constexpr std::string_view type_name = "CloseOptions";

  /// The tolerance as a share of the second operand.
  double rtol = 1e-5;
  /// The tolerance that is added to that.
  double atol = 1e-8;
  /// Whether NaN is close to NaN.
  bool equal_nan = false;
};

/// Where |a - b| <= atol + rtol |b|. An infinity is close only to itself.
auto isclose(const FloatTensor auto& a, const FloatTensor auto& b, const CloseOptions& options = {}) {
  const auto wide = b.to(accumulator_of(b.dtype()));
  const auto gap = abs(a.to(accumulator_of(a.dtype())) - wide);
  const auto close = (a == b) | (isfinite(gap) & (gap <= abs(wide) * options.rtol + options.atol));
  return options.equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

/// Whether `isclose` holds everywhere.
bool allclose(const FloatTensor auto& a, const FloatTensor auto& b, const CloseOptions& options = {}) {
  return all(isclose(a, b, options)).item();
}

/// Whether the shapes and all values are the same.
bool equal(const AnyTensor auto& a, const AnyTensor auto& b) { return a.shape() == b.shape() && all(a == b).item(); }

}  // namespace kiln
