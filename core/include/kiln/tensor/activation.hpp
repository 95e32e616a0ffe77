#pragma once

#include "kiln/ops/activation.hpp"
#include "kiln/tensor/elementwise.hpp"

namespace kiln {

namespace detail {
template <class O, class B, std::size_t Rank>
Tensor<B, Rank> same_rank(const O& op, Tensor<B, Rank> x) {
  return call<Tensor<B, Rank>>(op, std::move(x));
}
}  // namespace detail

auto relu(FloatTensor auto x) { return detail::same_rank(op::Activation{ActivationKind::relu}, std::move(x)); }
/// The exact one, by erf.
auto gelu(FloatTensor auto x) { return detail::same_rank(op::Activation{ActivationKind::gelu}, std::move(x)); }
auto silu(FloatTensor auto x) { return detail::same_rank(op::Activation{ActivationKind::silu}, std::move(x)); }
auto softplus(FloatTensor auto x) { return detail::same_rank(op::Activation{ActivationKind::softplus}, std::move(x)); }

auto leaky_relu(FloatTensor auto x, double negative_slope = 0.01) {
  return detail::same_rank(op::Activation{ActivationKind::leaky_relu, negative_slope}, std::move(x));
}

auto elu(FloatTensor auto x, double alpha = 1) {
  return detail::same_rank(op::Activation{ActivationKind::elu, alpha}, std::move(x));
}

auto softmax(FloatTensor auto x, std::int64_t dim) {
  return detail::same_rank(op::Softmax{SoftmaxKind::softmax, dim}, std::move(x));
}

auto log_softmax(FloatTensor auto x, std::int64_t dim) {
  return detail::same_rank(op::Softmax{SoftmaxKind::log_softmax, dim}, std::move(x));
}

struct DropoutOptions {
  static constexpr std::string_view type_name = "DropoutOptions";
  double p = 0.5;
  /// Drops whole channels of [N, C, ...], as `Dropout2d` does in PyTorch.
  bool by_channel = false;
};

/// Zeroes elements with probability `p`, and scales the rest so that the mean stays. `nn::Dropout` has a switch.
template <class B, std::size_t Rank>
Tensor<B, Rank> dropout(Tensor<B, Rank> x, const DropoutOptions& options = {}) {
  auto mask = call<Tensor<B, Rank>>(op::DropoutMask{options.p, options.by_channel, next_generator().state()}, x);
  return std::move(x) * std::move(mask);
}

}  // namespace kiln
