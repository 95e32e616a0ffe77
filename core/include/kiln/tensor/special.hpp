#pragma once

#include "kiln/ops/special.hpp"
#include "kiln/tensor/elementwise.hpp"

/// Inverse, hyperbolic and special functions of each element.
namespace kiln {

namespace detail {
template <class B, std::size_t Rank>
Tensor<B, Rank> special(SpecialKind kind, Tensor<B, Rank> x, std::int64_t order = 0) {
  return call<Tensor<B, Rank>>(op::Special{kind, order}, std::move(x));
}
}  // namespace detail

/// `torch.asin`: the inverse sine.
auto asin(FloatTensor auto x) { return detail::special(SpecialKind::asin, std::move(x)); }
/// `torch.acos`: the inverse cosine.
auto acos(FloatTensor auto x) { return detail::special(SpecialKind::acos, std::move(x)); }
/// `torch.atan`: the inverse tangent.
auto atan(FloatTensor auto x) { return detail::special(SpecialKind::atan, std::move(x)); }
/// `torch.sinh`: the hyperbolic sine.
auto sinh(FloatTensor auto x) { return detail::special(SpecialKind::sinh, std::move(x)); }
/// `torch.cosh`: the hyperbolic cosine.
auto cosh(FloatTensor auto x) { return detail::special(SpecialKind::cosh, std::move(x)); }
/// `torch.asinh`: the inverse hyperbolic sine.
auto asinh(FloatTensor auto x) { return detail::special(SpecialKind::asinh, std::move(x)); }
/// `torch.acosh`: the inverse hyperbolic cosine.
auto acosh(FloatTensor auto x) { return detail::special(SpecialKind::acosh, std::move(x)); }
/// `torch.atanh`: the inverse hyperbolic tangent.
auto atanh(FloatTensor auto x) { return detail::special(SpecialKind::atanh, std::move(x)); }
/// `torch.erfc`: 1 - erf(x), which keeps its precision where that is small.
auto erfc(FloatTensor auto x) { return detail::special(SpecialKind::erfc, std::move(x)); }
/// `torch.erfinv`: the inverse of `erf`.
auto erfinv(FloatTensor auto x) { return detail::special(SpecialKind::erfinv, std::move(x)); }
/// `torch.lgamma`: the logarithm of the gamma function's magnitude.
auto lgamma(FloatTensor auto x) { return detail::special(SpecialKind::lgamma, std::move(x)); }
/// `torch.digamma`: the derivative of `lgamma`.
auto digamma(FloatTensor auto x) { return detail::special(SpecialKind::polygamma, std::move(x)); }
/// `torch.polygamma`: derivative number `n` of `digamma`.
auto polygamma(std::int64_t n, FloatTensor auto x) { return detail::special(SpecialKind::polygamma, std::move(x), n); }

/// `torch.atan2`: the angle of the point (`x`, `y`), from -pi to pi. The operands broadcast.
template <class B, std::size_t RankY, std::size_t RankX>
auto atan2(Tensor<B, RankY> y, Tensor<B, RankX> x) {
  return call<Tensor<B, std::max(RankY, RankX)>>(op::SpecialBinary{SpecialBinaryKind::atan2}, std::move(y),
                                                 std::move(x));
}

/// `torch.fmod`: the exact remainder of `a / b`, with the sign of `a`. The operands broadcast.
template <class B, std::size_t RankA, std::size_t RankB>
auto fmod(Tensor<B, RankA> a, Tensor<B, RankB> b) {
  return call<Tensor<B, std::max(RankA, RankB)>>(op::SpecialBinary{SpecialBinaryKind::fmod}, std::move(a),
                                                 std::move(b));
}

}  // namespace kiln
