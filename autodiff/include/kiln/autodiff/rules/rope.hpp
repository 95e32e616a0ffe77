#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/rope.hpp"

namespace kiln {

template <class B>
Recorded<B> rule(const op::Rope& op, Needs, Value<B> x, const Value<B>& positions) {
  return {apply<B>(op, std::move(x), positions), [op, positions](Value<B> grad, Sink<B> sink) {
            sink.give(0, apply<B>(op::Rope{op.options, !op.inverse}, std::move(grad), positions));
          }};
}

}  // namespace kiln
