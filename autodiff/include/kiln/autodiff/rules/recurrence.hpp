#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/fused.hpp"
#include "kiln/ops/recurrence.hpp"

namespace kiln {

template <class B>
Recorded<B, 2> rule(const op::Recurrence& op, Needs, const Value<B>& inputs, const Value<B>& initial,
                    const Value<B>& weight, const Value<B>& bias, const std::optional<Primitive<B>>& is_valid) {
  const auto results = apply<B>(op, inputs, initial, weight, bias, is_valid);
  return {results, [op, inputs, initial, weight, bias, is_valid, results](Value<B> grad, Sink<B> sink) {
            const Value<B> states = results[0];
            auto [of_inputs, of_hidden, of_initial] = apply<B>(op::RecurrenceBackward{op}, inputs, initial, weight,
                                                               bias, states, results[1], std::move(grad), is_valid);
            sink.give(0, std::move(of_inputs));
            sink.give(1, std::move(of_initial));
            // One product over all steps gives the weight's gradient.
            const Value<B> rows = Value<B>(std::move(of_hidden)).as_rows();
            const std::int64_t width = weight.size(1);
            if (sink.wants(2)) {
              const Value<B> hidden = op.states_before(initial.slice(1, 0, width), states.slice(2, 0, width));
              sink.give(2, matmul(rows.transpose(0, 1), hidden.as_rows()));
            }
            if (sink.wants(3)) sink.give(3, rows.sum({0}));
          }};
}

template <class B>
Recorded<B, 2> rule(detail::FusedLstm op, Needs, const Value<B>& x, const Value<B>& initial,
                    const std::vector<Primitive<B>>& weights) {
  op.keeps_workspace = true;
  const auto results = apply<B>(op, x, initial, weights);
  return {results, [=, workspace = results[1]](Value<B> grad, Sink<B> sink) {
            auto gradients = apply<B>(detail::FusedLstmBackward{}, x, initial, weights, workspace, std::move(grad));
            for (std::size_t i = 0; i < gradients.size(); ++i) sink.give(i, std::move(gradients[i]));
          }};
}

}  // namespace kiln
