#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/norm.hpp"

namespace kiln {

template <class B>
Recorded<B, 3> rule(const op::Norm& op, Needs, const Value<B>& x, const Value<B>& weight, Value<B> bias) {
  const auto results = apply<B>(op, x, weight, std::move(bias));
  return {results, [op, x, weight, mean = results[1], inverse_std = results[2]](Value<B> grad, Sink<B> sink) {
            auto gradients = apply<B>(op::NormBackward{op}, x, weight, mean, inverse_std, std::move(grad));
            for (std::size_t i = 0; i < gradients.size(); ++i) sink.give(i, std::move(gradients[i]));
          }};
}

template <class B>
Recorded<B> rule(const op::RmsNorm& op, Needs, const Value<B>& x, const Value<B>& weight) {
  return {apply<B>(op, x, weight), [op, x, weight](Value<B> grad, Sink<B> sink) {
            auto [of_x, of_weight] = apply<B>(op::RmsNormBackward{op}, x, weight, std::move(grad));
            sink.give(0, std::move(of_x));
            sink.give(1, std::move(of_weight));
          }};
}

}  // namespace kiln
