#pragma once

#include "kiln/autodiff/rule.hpp"

namespace kiln {

template <class B>
Recorded<B> rule(const op::Cast& op, Needs, Value<B> x) {
  const DType dtype = x.dtype();
  return {apply<B>(op, std::move(x)), [dtype](const Value<B>& grad, Sink<B> sink) { sink.give(0, grad.cast(dtype)); }};
}

template <class B>
Recorded<B> rule(const op::ToDevice& op, Needs, Value<B> x) {
  const op::ToDevice back{x.device()};
  return {apply<B>(op, std::move(x)),
          [back](Value<B> grad, Sink<B> sink) { sink.give(0, apply<B>(back, std::move(grad))); }};
}

}  // namespace kiln
