#pragma once

#include "kiln/autodiff/rule.hpp"

namespace kiln {

template <class B>
Recorded<B> rule(const op::Reshape& op, Needs, Value<B> x) {
  const Shape shape = x.shape();
  return {apply<B>(op, std::move(x)),
          [shape](Value<B> grad, Sink<B> sink) { sink.give(0, std::move(grad).reshape(shape)); }};
}

template <class B>
Recorded<B> rule(const op::Permute& op, Needs, Value<B> x) {
  return {apply<B>(op, std::move(x)),
          [op](Value<B> grad, Sink<B> sink) { sink.give(0, apply<B>(op.inverse(), std::move(grad))); }};
}

template <class B>
Recorded<B> rule(const op::Expand& op, Needs, Value<B> x) {
  const Shape shape = x.shape();
  return {apply<B>(op, std::move(x)),
          [shape](Value<B> grad, Sink<B> sink) { sink.give(0, std::move(grad).sum_to(shape)); }};
}

template <class B>
Recorded<B> rule(const op::Slice& op, Needs, Value<B> x) {
  const TensorMeta whole = x.meta();
  return {apply<B>(op, std::move(x)),
          [op, whole](Value<B> grad, Sink<B> sink) { sink.give_slice(0, op, whole, std::move(grad)); }};
}

template <class B>
Recorded<B> rule(const op::SliceAssign& op, Needs, Value<B> x, Value<B> values) {
  return {apply<B>(op, std::move(x), std::move(values)), [op](Value<B> grad, Sink<B> sink) {
            const Value<B> zeros = Value<B>::stand_in(op.options.infer(grad.meta()));
            // The slice is copied. A view would share `grad`, which the next line would then have to copy whole.
            if (sink.wants(1))
              sink.give(1, apply<B>(op::Concat{op.options.dim}, std::vector{apply<B>(op.options, grad)}));
            if (sink.wants(0)) sink.give(0, apply<B>(op, std::move(grad), zeros));
          }};
}

template <class B>
Recorded<B> rule(const op::Concat& op, Needs, std::vector<Primitive<B>> parts) {
  std::vector<SymInt> bounds{0};
  for (const Primitive<B>& part : parts) bounds.push_back(bounds.back() + B::meta(part).shape.sym_size(op.dim));
  return {apply<B>(op, std::move(parts)), [op, bounds = std::move(bounds)](const Value<B>& grad, Sink<B> sink) {
            for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
              if (sink.wants(i)) sink.give(i, grad.slice(op.dim, bounds[i], bounds[i + 1]));
            }
          }};
}

template <class B>
Recorded<B> rule(const op::Flip& op, Needs, Value<B> x) {
  return {apply<B>(op, std::move(x)), [op](const Value<B>& grad, Sink<B> sink) { sink.give(0, grad.flip(op.dim)); }};
}

}  // namespace kiln
