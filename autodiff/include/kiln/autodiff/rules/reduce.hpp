#pragma once

#include "kiln/autodiff/rule.hpp"

namespace kiln {

template <class B>
Recorded<B> rule(const op::Reduce& op, Needs, const Value<B>& x) {
  const Shape kept = detail::reduced_shape(x.shape(), op.dims);
  Value<B> y = apply<B>(op, x);
  if (op.kind == ReduceKind::sum || op.kind == ReduceKind::mean) {
    const SymInt count = op.kind == ReduceKind::sum ? SymInt(1) : detail::reduced_count(x.shape(), op.dims);
    return {std::move(y), [kept, count, shape = x.shape()](Value<B> grad, Sink<B> sink) {
              grad = mean_share(std::move(grad), count);
              sink.give(0, (grad.rank() == 0 ? grad : grad.reshape(kept)).expand(shape));
            }};
  }
  return {y, [op, x, y = y.reshape(kept)](const Value<B>& grad, Sink<B> sink) {
            const Value<B> chosen = where(x != x, x != x, x == y);
            const Value<B> ties = chosen.sum(op.dims, true).cast(accumulator_of(x.dtype()));
            sink.give(0, where(chosen, (grad.reshape(y.shape()).widened() / ties).cast(x.dtype()), 0));
          }};
}

template <class B>
Recorded<B> rule(const op::Cumsum& op, Needs, Value<B> x) {
  return {apply<B>(op, std::move(x)), [op](const Value<B>& grad, Sink<B> sink) {
            sink.give(0, Value<B>(apply<B>(op, grad.flip(op.dim))).flip(op.dim));
          }};
}

template <class B>
Recorded<B, 2> rule(const op::Sort& op, Needs, Value<B> x) {
  const auto sorted = apply<B>(op, std::move(x));
  return {sorted, [op, indices = Value<B>(sorted[1])](const Value<B>& grad, Sink<B> sink) {
            sink.give(0, Value<B>::full(grad.meta(), 0).scatter_add(op.dim, indices, grad));
          }};
}

template <class B>
Recorded<B, 2> rule(const op::TopK& op, Needs, Value<B> x) {
  const TensorMeta input = x.meta();
  const auto top = apply<B>(op, std::move(x));
  return {top, [op, input, indices = Value<B>(top[1])](const Value<B>& grad, Sink<B> sink) {
            sink.give(0, Value<B>::full(input, 0).scatter_add(op.dim, indices, grad));
          }};
}

}  // namespace kiln
