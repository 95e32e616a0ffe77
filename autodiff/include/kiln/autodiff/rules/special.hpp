#pragma once

#include <numbers>

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/special.hpp"

namespace kiln {

namespace detail {

/// The derivative of `op` at `x`, where it has the value `y`.
template <class B>
Value<B> special_slope(const op::Special& op, const Value<B>& x, const Value<B>& y) {
  constexpr double erf_slope = 2 * std::numbers::inv_sqrtpi;
  switch (op.kind) {
    case SpecialKind::asin: return rsqrt(1 - x * x);
    case SpecialKind::acos: return -rsqrt(1 - x * x);
    case SpecialKind::atan: return 1 / (x * x + 1);
    case SpecialKind::sinh: return apply<B>(op::Special{SpecialKind::cosh}, x);
    case SpecialKind::cosh: return apply<B>(op::Special{SpecialKind::sinh}, x);
    case SpecialKind::asinh: return rsqrt(x * x + 1);
    case SpecialKind::acosh: return rsqrt(x * x - 1);
    case SpecialKind::atanh: return 1 / (1 - x * x);
    case SpecialKind::erfc: return exp(-x * x) * -erf_slope;
    case SpecialKind::erfinv: return exp(y * y) / erf_slope;
    case SpecialKind::lgamma: return apply<B>(op::Special{SpecialKind::polygamma, 0}, x);
    case SpecialKind::polygamma: break;
  }
  return apply<B>(op::Special{SpecialKind::polygamma, op.order + 1}, x);
}

template <class B>
std::array<Value<B>, 2> special_slopes(SpecialBinaryKind kind, const Value<B>& a, const Value<B>& b,
                                       const Value<B>& y) {
  if (kind == SpecialBinaryKind::fmod) return {y.scalar(1), round((y - a) / b).detach()};
  const Value<B> square = a * a + b * b;
  // As in PyTorch, the origin has the gradient 0.
  const Value<B> divisor = where(square == 0, 1, square);
  return {b / divisor, -a / divisor};
}

}  // namespace detail

template <class B>
Recorded<B> rule(const op::Special& op, Needs, const Value<B>& x) {
  const Value<B> y = apply<B>(op, x);
  return {y,
          [op, x, y](Value<B> grad, Sink<B> sink) { sink.give(0, std::move(grad) * detail::special_slope(op, x, y)); }};
}

template <class B>
Recorded<B> rule(const op::SpecialBinary& op, Needs, const Value<B>& a, const Value<B>& b) {
  const Value<B> y = apply<B>(op, a, b);
  return {y, [op, a, b, y](const Value<B>& grad, Sink<B> sink) {
            const auto [by_a, by_b] = detail::special_slopes(op.kind, a, b, y);
            if (sink.wants(0)) sink.give(0, (grad * by_a).sum_to(a.shape()));
            if (sink.wants(1)) sink.give(1, (grad * by_b).sum_to(b.shape()));
          }};
}

}  // namespace kiln
