#pragma once

#include "kiln/autodiff/rule.hpp"

/// Gather and scatter-add are each other's gradients, as are index-select and index-add.
namespace kiln {

namespace detail {

template <class B, class Add, class Pick>
Recorded<B> record_pick(const Pick& op, Value<B> x, const Value<B>& indices) {
  const TensorMeta whole = x.meta();
  return {apply<B>(op, std::move(x), indices), [op, whole, indices](Value<B> grad, Sink<B> sink) {
            sink.give_part(0, std::move(grad), [&](std::optional<Value<B>> sum, Value<B> part) -> Value<B> {
              return apply<B>(Add{op.dim, op.from_end}, sum ? std::move(*sum) : Value<B>::full(whole, 0), indices,
                              std::move(part));
            });
          }};
}

template <class B, class Pick, class Add>
Recorded<B> record_add(const Add& op, Needs needs, Value<B> x, const Value<B>& indices, Value<B> values) {
  return {apply<B>(op, std::move(x), indices, std::move(values)),
          [op, indices = needs.keep_for(2, indices)](Value<B> grad, Sink<B> sink) {
            if (sink.wants(2)) sink.give(2, apply<B>(Pick{op.dim, op.from_end}, grad, indices));
            sink.give(0, std::move(grad));
          }};
}

}  // namespace detail

template <class B>
Recorded<B> rule(const op::Gather& op, Needs, Value<B> x, const Value<B>& indices) {
  return detail::record_pick<B, op::ScatterAdd>(op, std::move(x), indices);
}

template <class B>
Recorded<B> rule(const op::IndexSelect& op, Needs, Value<B> x, const Value<B>& indices) {
  return detail::record_pick<B, op::IndexAdd>(op, std::move(x), indices);
}

template <class B>
Recorded<B> rule(const op::ScatterAdd& op, Needs needs, Value<B> x, const Value<B>& indices, Value<B> values) {
  return detail::record_add<B, op::Gather>(op, needs, std::move(x), indices, std::move(values));
}

template <class B>
Recorded<B> rule(const op::IndexAdd& op, Needs needs, Value<B> x, const Value<B>& indices, Value<B> values) {
  return detail::record_add<B, op::IndexSelect>(op, needs, std::move(x), indices, std::move(values));
}

}  // namespace kiln
