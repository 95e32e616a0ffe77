#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/activation.hpp"

namespace kiln {

template <class B>
Recorded<B> rule(const op::Activation& op, Needs, Value<B> x) {
  // The next op usually saves ReLU's output anyway, and not saving the input lets ReLU run in place.
  const bool keeps_output = op.kind == ActivationKind::relu;
  Value<B> saved = keeps_output ? Value<B>() : x;
  Value<B> y = apply<B>(op, std::move(x));
  if (keeps_output) saved = y;
  return {std::move(y), [op, saved = std::move(saved)](Value<B> grad, Sink<B> sink) {
            sink.give(0, apply<B>(op::ActivationBackward{op}, saved, std::move(grad)));
          }};
}

template <class B>
Recorded<B> rule(const op::Hardtanh& op, Needs, Value<B> x) {
  const Value<B> y = apply<B>(op, std::move(x));
  return {y, [op, y](Value<B> grad, Sink<B> sink) {
            sink.give(0, apply<B>(op::HardtanhBackward{op}, y, std::move(grad)));
          }};
}

template <class B>
Recorded<B> rule(const op::GeluTanh& op, Needs, const Value<B>& x) {
  return {apply<B>(op, x),
          [x](Value<B> grad, Sink<B> sink) { sink.give(0, apply<B>(op::GeluTanhBackward{}, x, std::move(grad))); }};
}

template <class B>
Recorded<B> rule(const op::Softmax& op, Needs, Value<B> x) {
  const Value<B> y = apply<B>(op, std::move(x));
  return {
      y, [op, y](Value<B> grad, Sink<B> sink) { sink.give(0, apply<B>(op::SoftmaxBackward{op}, y, std::move(grad))); }};
}

}  // namespace kiln
