#pragma once

#include <numbers>

#include "kiln/autodiff/rule.hpp"

namespace kiln {

namespace detail {

constexpr bool slope_needs_input(UnaryKind kind) {
  using enum UnaryKind;
  return kind == abs || kind == log || kind == log1p || kind == sin || kind == cos || kind == erf;
}

constexpr bool slope_needs_output(UnaryKind kind) {
  using enum UnaryKind;
  return kind == exp || kind == expm1 || kind == sqrt || kind == rsqrt || kind == tan || kind == tanh ||
         kind == sigmoid;
}

/// `saved` is the input or the output, whichever the derivative needs.
template <class B>
Value<B> unary_gradient(UnaryKind kind, const Value<B>& saved, Value<B> grad) {
  switch (kind) {
    case UnaryKind::neg: return -std::move(grad);
    case UnaryKind::abs: return std::move(grad) * sign(saved);
    case UnaryKind::exp: return std::move(grad) * saved;
    case UnaryKind::expm1: return std::move(grad) * (saved + 1);
    case UnaryKind::log: return std::move(grad) / saved;
    case UnaryKind::log1p: return std::move(grad) / (saved + 1);
    case UnaryKind::sqrt: return std::move(grad) / (saved * 2);
    case UnaryKind::rsqrt: return std::move(grad) * (saved * saved * saved * -0.5);
    case UnaryKind::sin: return std::move(grad) * cos(saved);
    case UnaryKind::cos: return std::move(grad) * -sin(saved);
    case UnaryKind::tan: return std::move(grad) * (saved * saved + 1);
    case UnaryKind::tanh: return std::move(grad) * (1 - saved * saved);
    case UnaryKind::sigmoid: return std::move(grad) * ((1 - saved) * saved);
    case UnaryKind::erf: return std::move(grad) * (exp(-saved * saved) * (2 * std::numbers::inv_sqrtpi));
    default: return Value<B>::full(grad.meta(), 0);  // a step function
  }
}

/// The gradient of `a` or of `b`, at the shape of the result.
template <class B>
Value<B> binary_gradient(BinaryKind kind, bool of_a, const Value<B>& a, const Value<B>& b, Value<B> grad) {
  switch (kind) {
    case BinaryKind::add: return grad;
    case BinaryKind::sub: return of_a ? std::move(grad) : -std::move(grad);
    case BinaryKind::mul: return std::move(grad) * (of_a ? b : a);
    case BinaryKind::div: return of_a ? std::move(grad) / b : -std::move(grad) * (a / b / b);
    case BinaryKind::pow:
      // x^0 and 0^x are constant, though the formulas give 0 * inf there.
      if (of_a) return std::move(grad) * (b * pow(a, where(b == 0, 1, b) - 1));
      return std::move(grad) * (pow(a, b) * log(where(a == 0, 1, a)));
    default:  // maximum and minimum: equal operands share the gradient
      const Value<B> loses = (kind == BinaryKind::maximum) == of_a ? a < b : b < a;
      return where(loses, 0, where(a == b, grad * 0.5, grad));
  }
}

}  // namespace detail

template <class B>
Recorded<B> rule(const op::Unary& op, Needs, Value<B> x) {
  Value<B> saved = detail::slope_needs_input(op.kind) ? x : Value<B>();
  Value<B> y = apply<B>(op, std::move(x));
  if (detail::slope_needs_output(op.kind)) saved = y;
  return {std::move(y), [op, saved = std::move(saved)](Value<B> grad, Sink<B> sink) {
            sink.give(0, detail::unary_gradient(op.kind, saved, std::move(grad)));
          }};
}

template <class B>
Recorded<B> rule(const op::Binary& op, Needs needs, Value<B> a, Value<B> b) {
  using enum BinaryKind;
  const bool is_linear = op.kind == add || op.kind == sub;
  const bool keeps_a = op.kind == mul || op.kind == div ? needs[1] : !is_linear;
  const bool keeps_b = op.kind == mul ? needs[0] : !is_linear;
  auto backward = [op, a_shape = a.shape(), b_shape = b.shape(), a = keeps_a ? a : Value<B>(),
                   b = keeps_b ? b : Value<B>()](Value<B> grad, Sink<B> sink) {
    if (sink.wants(1)) sink.give(1, detail::binary_gradient(op.kind, false, a, b, grad).sum_to(b_shape));
    if (sink.wants(0)) sink.give(0, detail::binary_gradient(op.kind, true, a, b, std::move(grad)).sum_to(a_shape));
  };
  return {apply<B>(op, std::move(a), std::move(b)), std::move(backward)};
}

template <class B>
Recorded<B> rule(const op::Where& op, Needs, const Value<B>& mask, Value<B> a, Value<B> b) {
  auto backward = [mask, a_shape = a.shape(), b_shape = b.shape()](const Value<B>& grad, Sink<B> sink) {
    if (sink.wants(1)) sink.give(1, where(mask, grad, 0).sum_to(a_shape));
    if (sink.wants(2)) sink.give(2, where(mask, 0, grad).sum_to(b_shape));
  };
  return {apply<B>(op, mask, std::move(a), std::move(b)), std::move(backward)};
}

}  // namespace kiln
