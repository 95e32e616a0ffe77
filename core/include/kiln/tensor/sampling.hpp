#pragma once

#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"

/// Sampling from probabilities held in a tensor. A seed gives the same samples on every backend.
namespace kiln {
namespace detail {
TensorData draw_categories(const TensorData& weights, std::int64_t count, bool replacement);
void require_probabilities(const TensorData& values);
}  // namespace detail

/// `torch.bernoulli`: 1 with each element's probability, else 0. It waits for the device, to check that they are from 0
/// to 1.
template <class B, std::size_t Rank>
Tensor<B, Rank> bernoulli(const Tensor<B, Rank>& probabilities) {
  const Tensor<B, Rank> wide = probabilities.to(accumulator_of(probabilities.dtype()));
  detail::require_probabilities(wide.data());
  return cast<Float>(rand_like(wide) < wide, probabilities.dtype());
}

/// `torch.multinomial`: `num_samples` indices [..., num_samples] for each row of `weights` [..., C], which need not sum
/// to 1. This reads the weights on the host.
template <class B, std::size_t Rank>
Tensor<B, Rank, Int> multinomial(const Tensor<B, Rank>& weights, std::int64_t num_samples, bool replacement = false) {
  static_assert(Rank >= 1, "wrong rank: multinomial takes weights [..., C]");
  return Tensor<B, Rank, Int>::from(detail::draw_categories(weights.data(), num_samples, replacement),
                                    {.device = weights.device()});
}

}  // namespace kiln
