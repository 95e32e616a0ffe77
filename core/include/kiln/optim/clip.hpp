#pragma once

#include "kiln/tensor/gradients.hpp"

namespace kiln::optim {

/// `clip_grad_norm_`: scales all gradients by one factor, so that their total L2 norm is at most `max_norm`. Returns
/// the norm before clipping.
template <class B>
Tensor<typename B::Inner, 0> clip_grad_norm(Gradients<B>& gradients, double max_norm) {
  using V = Value<typename B::Inner>;
  detail::require(max_norm > 0, "clip_grad_norm: max_norm is {}, but must be positive", max_norm);
  detail::require(!gradients.empty(), "clip_grad_norm: there are no gradients");
  std::optional<V> squares;
  for (const auto& [leaf, gradient] : detail::by_leaf(gradients)) {
    const V wide = gradient.widened();
    const V part = (wide * wide).sum();
    squares = squares ? *squares + part.cast(squares->dtype()) : part;
  }
  const V norm = sqrt(squares.value());
  const V ratio = norm.scalar(max_norm) / (norm + 1e-6);
  const V factor = where(ratio > 1, 1, ratio);
  for (auto& [leaf, gradient] : detail::by_leaf(gradients)) {
    // Multiply in f32: a small factor can underflow in 16 bits even when the product would not.
    const DType dtype = gradient.dtype();
    if (is_half_width(dtype)) gradient = gradient.widened();
    const V scale = factor.cast(gradient.dtype());
    gradient = (std::move(gradient) * scale).cast(dtype);
  }
  return Tensor<typename B::Inner, 0>(norm);
}

/// `clip_grad_value_`: clamps every element of every gradient to [-limit, limit].
template <class B>
void clip_grad_value(Gradients<B>& gradients, double limit) {
  detail::require(limit > 0, "clip_grad_value: the limit is {}, but must be positive", limit);
  for (auto& [leaf, gradient] : detail::by_leaf(gradients))
    gradient = -at_least(-at_least(std::move(gradient), -limit), -limit);
}

}  // namespace kiln::optim
