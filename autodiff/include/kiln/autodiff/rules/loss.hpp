#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/loss.hpp"

namespace kiln {

namespace detail {

template <class B>
Value<B> class_weight_gradient(const op::NllLoss& op, const Value<B>& x, const Value<B>& labels, const Value<B>& weight,
                               const Value<B>& grad) {
  const WeightedLabels<B> weighed(labels, weight, op.ignore_index, x.dtype());
  Value<B> slopes = apply<B>(op::NllLoss{Reduction::none, op.ignore_index}, x, labels, std::nullopt);
  if (op.reduction == Reduction::mean) slopes = (slopes - apply<B>(op, x, labels, weight)) / weighed.weights.sum();
  return Value<B>::full(weight.meta(), 0).index_add(0, weighed.classes, where(weighed.counted, slopes * grad, 0));
}

}  // namespace detail

template <class B>
Recorded<B> rule(const op::NllLoss& op, Needs needs, const Value<B>& x, const Value<B>& labels,
                 const std::optional<Primitive<B>>& weight) {
  return {apply<B>(op, x, labels, weight),
          [op, input = x.meta(), x = needs.keep_for(2, x), labels, weight](const Value<B>& grad, Sink<B> sink) {
            if (sink.wants(0))
              sink.give(0, apply<B>(op::NllLossBackward{op}, Value<B>::stand_in(input), labels, grad, weight));
            if (weight && sink.wants(2)) sink.give(2, detail::class_weight_gradient<B>(op, x, labels, *weight, grad));
          }};
}

template <class B>
Recorded<B> rule(const op::PointLoss& op, Needs, const Value<B>& x, const Value<B>& target) {
  return {apply<B>(op, x, target), [op, x, target](const Value<B>& grad, Sink<B> sink) {
            const op::PointLossBackward backward{op};
            if (sink.wants(0)) sink.give(0, apply<B>(backward, x, target, grad));
            if (!sink.wants(1)) return;
            if (op.kind == PointLossKind::binary_cross_entropy_with_logits) {
              sink.give(1, -x * op.share(grad, x.shape().numel()));
            } else if (op.kind == PointLossKind::binary_cross_entropy) {
              const Value<B> slope = at_least(log1p(-x), op.lowest_log) - at_least(log(x), op.lowest_log);
              sink.give(1, slope * op.share(grad, x.shape().numel()));
            } else {
              sink.give(1, apply<B>(backward, target, x, grad));  // these losses are symmetric
            }
          }};
}

}  // namespace kiln
