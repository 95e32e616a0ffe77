#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/pool.hpp"

namespace kiln {

namespace detail {

// The indices are enough to route the gradient, so the input is not kept alive.
template <class B, class BackwardOp, class Pool>
Recorded<B, 2> record_max_pool(const Pool& op, Value<B> x) {
  const TensorMeta input = x.meta();
  const auto pooled = apply<B>(op, std::move(x));
  return {pooled, [op, input, indices = pooled[1]](Value<B> grad, Sink<B> sink) {
            sink.give(0, apply<B>(BackwardOp{op.options}, Value<B>::stand_in(input), std::move(grad), indices));
          }};
}

}  // namespace detail

template <class B, std::size_t Axes>
Recorded<B, 2> rule(const op::MaxPoolWithIndices<Axes>& op, Needs, Value<B> x) {
  return detail::record_max_pool<B, op::MaxPoolWithIndicesBackward<Axes>>(op, std::move(x));
}

template <class B, std::size_t Axes>
Recorded<B, 2> rule(const op::AdaptiveMaxPoolWithIndices<Axes>& op, Needs, Value<B> x) {
  return detail::record_max_pool<B, op::AdaptiveMaxPoolBackward<Axes>>(op, std::move(x));
}

}  // namespace kiln
