#pragma once

#include "kiln/tensor/gradients.hpp"

namespace kiln::optim {

/// Scales all gradients alike so that their joint L2 norm is at most `max_norm`, and returns the norm before that.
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
    // A small factor is 0 in 16 bits, though the product is not.
    const DType dtype = gradient.dtype();
    if (is_half_width(dtype)) gradient = gradient.widened();
    const V scale = factor.cast(gradient.dtype());
    gradient = (std::move(gradient) * scale).cast(dtype);
  }
  return Tensor<typename B::Inner, 0>(norm);
}

/// Limits every element to [-limit, limit].
template <class B>
void clip_grad_value(Gradients<B>& gradients, double limit) {
  detail::require(limit > 0, "clip_grad_value: the limit is {}, but must be positive", limit);
  for (auto& [leaf, gradient] : detail::by_leaf(gradients))
    gradient = -at_least(-at_least(std::move(gradient), -limit), -limit);
}

}  // namespace kiln::optim
