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
              sink.give(1, -x * op.share(grad, x.numel()));
            } else if (op.kind == PointLossKind::binary_cross_entropy) {
              const Value<B> slope = at_least(log1p(-x), op.lowest_log) - at_least(log(x), op.lowest_log);
              sink.give(1, slope * op.share(grad, x.numel()));
            } else {
              sink.give(1, apply<B>(backward, target, x, grad));  // these losses are symmetric
            }
          }};
}

// The gradients are computed at once, while each piece of the logits exists, and are only scaled later.
template <class B>
Recorded<B> rule(const op::LinearCrossEntropy& op, Needs needs, const Value<B>& weight, const Value<B>& x,
                 const Value<B>& labels) {
  const detail::WeightedLabels<B> weighed(labels, std::nullopt, op.ignore_index, accumulator_of(x.dtype()));
  const Value<B> shares = (weighed.weights / at_least(weighed.weights.sum(), 1)).unsqueeze(1);
  std::vector<Primitive<B>> of_rows;
  std::optional<Value<B>> of_weight;
  Value<B> loss =
      op.in_pieces(weight, x, labels, [&](std::int64_t first, std::int64_t last, Value<B> log_probabilities) {
        const Value<B> share = shares.slice(0, first, last);
        const Value<B> of_logits = (exp(std::move(log_probabilities)) * share)
                                       .scatter_add(1, weighed.classes.slice(0, first, last).unsqueeze(1), -share);
        if (needs[1]) of_rows.push_back(matmul(of_logits, weight.widened()));
        if (!needs[0]) return;
        Value<B> part = matmul(of_logits.transpose(0, 1), x.slice(0, first, last).widened());
        of_weight = of_weight ? std::move(*of_weight) + std::move(part) : std::move(part);
      });
  const Value<B> of_x = needs[1] ? Value<B>(apply<B>(op::Concat{0}, std::move(of_rows))) : Value<B>();
  return {std::move(loss), [of_weight, of_x](const Value<B>& grad, Sink<B> sink) {
            if (sink.wants(0)) sink.give(0, (*of_weight * grad.widened()).cast(grad.dtype()));
            if (sink.wants(1)) sink.give(1, (of_x * grad.widened()).cast(grad.dtype()));
          }};
}

}  // namespace kiln
