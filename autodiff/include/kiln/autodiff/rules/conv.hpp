#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/lowered.hpp"
#include "kiln/tensor/conv.hpp"

/// A conv and its two backward ops are each linear in both operands, and the gradients of each are the other two.
namespace kiln {

template <class B, std::size_t Axes>
Recorded<B> rule(const op::Conv<Axes>& op, Needs needs, Value<B> x, Value<B> weight, std::optional<Primitive<B>> bias) {
  using Operand = Tensor<B, Axes + 2>;
  const auto& [stride, padding, dilation, groups] = op.options;
  const SymInt terms = weight.shape().from(1).sym_numel();
  x = detail::rounded_operand(std::move(x), terms);
  if (needs[1]) weight = detail::rounded_operand(std::move(weight), terms);
  ConvBackward<B, Axes> saved{.input = Operand(needs[1] ? x : Value<B>::stand_in(x.meta())),
                              .weight = Operand(needs[0] ? weight : Value<B>::stand_in(weight.meta())),
                              .stride = stride,
                              .padding = padding,
                              .dilation = dilation,
                              .groups = groups};
  return {apply<B>(op, std::move(x), std::move(weight), std::move(bias)),
          [saved = std::move(saved), terms](Value<B> untyped, Sink<B> sink) {
            if (sink.wants(2)) sink.give(2, saved.bias_gradient(Operand(untyped)).primitive());
            const Operand grad(detail::rounded_operand(std::move(untyped), terms));
            if (sink.wants(1)) sink.give(1, saved.weight_gradient(grad).primitive());
            if (sink.wants(0)) sink.give(0, saved.input_gradient(grad).primitive());
          }};
}

template <class B, std::size_t Axes>
Recorded<B> rule(const op::ConvBackwardInput<Axes>& op, Needs needs, Value<B> x, const Value<B>& weight,
                 const Value<B>& dy) {
  return {apply<B>(op, std::move(x), weight, dy),
          [op, weight, dy = needs.keep_for(1, dy)](const Value<B>& grad, Sink<B> sink) {
            if (sink.wants(1)) sink.give(1, apply<B>(op::ConvBackwardWeight<Axes>{op.options}, grad, weight, dy));
            if (sink.wants(2)) sink.give(2, apply<B>(op::Conv<Axes>{op.options}, grad, weight, std::nullopt));
          }};
}

template <class B, std::size_t Axes>
Recorded<B> rule(const op::ConvBackwardWeight<Axes>& op, Needs needs, const Value<B>& x, Value<B> weight,
                 const Value<B>& dy) {
  return {apply<B>(op, x, std::move(weight), dy),
          [op, x, dy = needs.keep_for(0, dy)](const Value<B>& grad, Sink<B> sink) {
            if (sink.wants(0)) sink.give(0, apply<B>(op::ConvBackwardInput<Axes>{op.options}, x, grad, dy));
            if (sink.wants(2)) sink.give(2, apply<B>(op::Conv<Axes>{op.options}, x, grad, std::nullopt));
          }};
}

}  // namespace kiln
