#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/loss.hpp"

namespace kiln {

template <class B>
Recorded<B> rule(const op::NllLoss& op, Needs needs, const Value<B>& x, const Value<B>& labels,
                 const std::optional<Primitive<B>>& weight) {
  detail::require(!needs[2], "nll_loss: the class weight has no gradient, but it is tracked; detach it");
  return {apply<B>(op, x, labels, weight), [op, input = x.meta(), labels, weight](Value<B> grad, Sink<B> sink) {
            sink.give(0, apply<B>(op::NllLossBackward{op}, Value<B>::stand_in(input), labels, std::move(grad), weight));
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
