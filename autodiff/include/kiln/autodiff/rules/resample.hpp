#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/resample.hpp"

/// Average pools, interpolation and padding are linear, so they save no values.
namespace kiln {

template <class B, op::Resampling Forward>
Recorded<B> rule(const Forward& op, Needs, Value<B> x) {
  const TensorMeta input = x.meta();
  return {apply<B>(op, std::move(x)), [op, input](Value<B> grad, Sink<B> sink) {
            sink.give(0,
                      apply<B>(op::ResampleBackward<Forward>{op.options}, Value<B>::stand_in(input), std::move(grad)));
          }};
}

template <class B, class Forward>
Recorded<B> rule(const op::ResampleBackward<Forward>& op, Needs, Value<B> x, Value<B> dy) {
  Forward linear_part{op.options};
  if constexpr (requires { linear_part.options.value; }) linear_part.options.value = 0;
  return {apply<B>(op, std::move(x), std::move(dy)), [linear_part](Value<B> grad, Sink<B> sink) {
            if (sink.wants(1)) sink.give(1, apply<B>(linear_part, std::move(grad)));
          }};
}

}  // namespace kiln
