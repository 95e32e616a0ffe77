#pragma once

#include "kiln/autodiff/rule.hpp"

namespace kiln {

template <class B>
Recorded<B> rule(const op::MatrixProduct& op, Needs needs, const Value<B>& a, const Value<B>& b) {
  return {apply<B>(op, a, b), [a_shape = a.shape(), b_shape = b.shape(), a = needs.keep_for(1, a),
                               b = needs.keep_for(0, b)](const Value<B>& grad, Sink<B> sink) {
            if (sink.wants(0)) sink.give(0, matmul(grad, b.transpose(-2, -1)).sum_to(a_shape));
            if (!sink.wants(1)) return;
            // If `b` was broadcast over the batch, one large product replaces a product for each entry and their sum.
            if (b_shape.rank() == 2)
              sink.give(1, matmul(a.as_rows().transpose(0, 1), grad.as_rows()));
            else
              sink.give(1, matmul(a.transpose(-2, -1), grad).sum_to(b_shape));
          }};
}

template <class B>
Recorded<B> rule(const op::Linear& op, Needs needs, const Value<B>& x, const Value<B>& weight,
                 std::optional<Primitive<B>> bias) {
  return {apply<B>(op, x, weight, std::move(bias)),
          [shape = x.shape(), x = needs.keep_for(1, x), weight = needs.keep_for(0, weight)](const Value<B>& grad,
                                                                                            Sink<B> sink) {
            const Value<B> rows = grad.as_rows();
            if (sink.wants(0)) sink.give(0, matmul(rows, weight).reshape(shape));
            if (sink.wants(1)) sink.give(1, matmul(rows.transpose(0, 1), x.as_rows()));
            if (sink.wants(2)) sink.give(2, rows.sum({0}));
          }};
}

}  // namespace kiln
