#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/lowered.hpp"

namespace kiln {

namespace detail {

/// Whether `matrix` is stored column by column, as GPT-2's weights are. False if the backend cannot tell.
template <class B>
bool lies_by_columns(const Value<B>& matrix) {
  if constexpr (requires { is_transposed(matrix); })
    return is_transposed(matrix);
  else
    return false;
}

/// The gradient of a linear layer's weight, stored as the weight is, so that an optimizer need not transpose it.
template <class B>
Value<B> weight_gradient(const Value<B>& x, const Value<B>& grad, bool by_columns) {
  return by_columns ? matmul(x.transpose(0, 1), grad).transpose(0, 1) : matmul(grad.transpose(0, 1), x);
}

}  // namespace detail

template <class B>
Recorded<B> rule(const op::MatrixProduct& op, Needs needs, Value<B> a, Value<B> b) {
  const SymInt terms = a.size(-1);
  a = detail::rounded_operand(std::move(a), terms);
  if (needs[1]) b = detail::rounded_operand(std::move(b), terms);
  return {apply<B>(op, a, b), [a_shape = a.shape(), b_shape = b.shape(), a = needs.keep_for(1, a),
                               b = needs.keep_for(0, b)](const Value<B>& exact_grad, Sink<B> sink) {
            const Value<B> grad = detail::rounded_operand(exact_grad, exact_grad.size(-1));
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
Recorded<B> rule(const op::Linear& op, Needs needs, Value<B> x, Value<B> weight, std::optional<Primitive<B>> bias) {
  const SymInt terms = x.size(-1);
  x = detail::rounded_operand(std::move(x), terms);
  if (needs[1]) weight = detail::rounded_operand(std::move(weight), terms);
  return {apply<B>(op, x, weight, std::move(bias)),
          [shape = x.shape(), by_columns = detail::lies_by_columns(weight), x = needs.keep_for(1, x),
           weight = needs.keep_for(0, weight)](const Value<B>& grad, Sink<B> sink) {
            const Value<B> exact_rows = grad.as_rows();
            const Value<B> rows = detail::rounded_operand(exact_rows, grad.size(-1));
            if (sink.wants(0)) sink.give(0, matmul(rows, weight).reshape(shape));
            if (sink.wants(1)) sink.give(1, detail::weight_gradient(x.as_rows(), rows, by_columns));
            if (sink.wants(2)) sink.give(2, exact_rows.sum({0}));
          }};
}

}  // namespace kiln
