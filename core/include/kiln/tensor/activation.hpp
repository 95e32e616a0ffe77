#pragma once

#include "kiln/ops/activation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/view.hpp"

namespace kiln {

namespace detail {
template <class O, class B, std::size_t Rank>
Tensor<B, Rank> same_rank(const O& op, Tensor<B, Rank> x) {
  return call<Tensor<B, Rank>>(op, std::move(x));
}
}  // namespace detail

/// `F.relu`: max(x, 0) for each element.
auto relu(FloatTensor auto x) { return detail::same_rank(op::Activation{ActivationKind::relu}, std::move(x)); }
/// `F.gelu`: the exact GELU, x (1 + erf(x / sqrt(2))) / 2.
auto gelu(FloatTensor auto x) { return detail::same_rank(op::Activation{ActivationKind::gelu}, std::move(x)); }
/// `F.silu`: x sigmoid(x).
auto silu(FloatTensor auto x) { return detail::same_rank(op::Activation{ActivationKind::silu}, std::move(x)); }
/// `F.softplus` with its default beta: log(1 + exp(x)).
auto softplus(FloatTensor auto x) { return detail::same_rank(op::Activation{ActivationKind::softplus}, std::move(x)); }

/// `F.leaky_relu`: `x` where it is positive, else `negative_slope * x`.
auto leaky_relu(FloatTensor auto x, double negative_slope = 0.01) {
  return detail::same_rank(op::Activation{ActivationKind::leaky_relu, negative_slope}, std::move(x));
}

/// `F.elu`: `x` where it is positive, else alpha (exp(x) - 1).
auto elu(FloatTensor auto x, double alpha = 1) {
  return detail::same_rank(op::Activation{ActivationKind::elu, alpha}, std::move(x));
}

/// `F.gelu(x, approximate="tanh")`: the approximation that GPT-2 uses.
auto gelu_tanh(FloatTensor auto x) { return detail::same_rank(op::GeluTanh{}, std::move(x)); }

/// `F.hardtanh`: `x` limited to the bounds. Unlike with `clamp`, no gradient passes at the bounds themselves.
auto hardtanh(FloatTensor auto x, double min_val = -1, double max_val = 1) {
  return detail::same_rank(op::Hardtanh{min_val, max_val}, std::move(x));
}

/// `F.relu6`: `x` limited to 0 and 6.
auto relu6(FloatTensor auto x) { return hardtanh(std::move(x), 0, 6); }

/// `F.hardsigmoid`: relu6(x + 3) / 6.
auto hardsigmoid(const FloatTensor auto& x) {
  return detail::in_wide(x, [](const auto& v) { return relu6(v + 3) / 6; });
}

/// `F.hardswish`: x times its `hardsigmoid`.
auto hardswish(const FloatTensor auto& x) {
  return detail::in_wide(x, [](const auto& v) { return v * hardsigmoid(v); });
}

/// `F.mish`: x tanh(softplus(x)).
auto mish(const FloatTensor auto& x) {
  return detail::in_wide(x, [](const auto& v) { return v * tanh(softplus(v)); });
}

/// `F.selu`: an `elu` with the constants that keep activations normalised.
auto selu(FloatTensor auto x) { return elu(std::move(x), 1.6732632423543772) * 1.0507009873554805; }

/// `F.celu`: `alpha` times the `elu` of `x / alpha`, for a positive `alpha`.
auto celu(const FloatTensor auto& x, double alpha = 1) {
  detail::require(alpha > 0, "celu: alpha is {}, but must be positive", alpha);
  return detail::in_wide(x, [=](const auto& v) { return elu(v / alpha) * alpha; });
}

/// `F.softsign`: x / (1 + |x|).
auto softsign(const FloatTensor auto& x) { return x / (abs(x) + 1); }

/// `F.logsigmoid`: log(sigmoid(x)), without underflow.
auto logsigmoid(FloatTensor auto x) { return -softplus(-std::move(x)); }

/// `F.prelu`: a `leaky_relu` of `x` [N, C, ...] with a slope for each channel in `weight` [C], or one for all in [1].
template <class B, std::size_t Rank>
Tensor<B, Rank> prelu(const Tensor<B, Rank>& x, const Tensor<B, 1>& weight) {
  const std::int64_t channels = Rank < 2 || weight.size(0) == 1 ? 1 : x.shape().size(1);
  detail::require(weight.size(0) == channels, "prelu: the input {} has {} channels, but the weight is {}", x.shape(),
                  channels, weight.shape());
  return where(
      x > 0, x,
      x * reshape<(Rank < 2 ? 0 : Rank - 1)>(weight, Rank < 2 ? Shape() : weight.shape() + Dims::filled(Rank - 2, 1)));
}

/// `F.glu`: the first half of `x` along `dim`, times the sigmoid of the second.
template <class B, std::size_t Rank>
Tensor<B, Rank> glu(const Tensor<B, Rank>& x, std::int64_t dim = -1) {
  const auto size = detail::in_context("glu", [&] { return x.size(dim); });
  detail::require(size % 2 == 0, "glu: dim {} of {} cannot be halved", dim, x.shape());
  return slice(x, dim, 0, size / 2) * sigmoid(slice(x, dim, size / 2));
}

/// `F.softmax`: exp(x), scaled to sum to 1 along `dim`. The shape stays.
auto softmax(FloatTensor auto x, std::int64_t dim) {
  return detail::same_rank(op::Softmax{SoftmaxKind::softmax, dim}, std::move(x));
}

/// `F.log_softmax`: the logarithm of `softmax`, computed stably. The shape stays.
auto log_softmax(FloatTensor auto x, std::int64_t dim) {
  return detail::same_rank(op::Softmax{SoftmaxKind::log_softmax, dim}, std::move(x));
}

/// The options of `dropout` and `nn::Dropout`.
struct DropoutOptions {
  static constexpr std::string_view type_name = "DropoutOptions";
  /// The probability of zeroing an element.
  double p = 0.5;
  /// Drops whole channels of [N, C, ...], as `Dropout2d` does in PyTorch.
  bool by_channel = false;
};

/// `F.dropout`: zeroes elements with probability `p`, and scales the rest by 1 / (1 - p). It always drops;
/// `nn::Dropout` drops only in training mode.
template <class B, std::size_t Rank>
Tensor<B, Rank> dropout(Tensor<B, Rank> x, const DropoutOptions& options = {}) {
  auto mask = call<Tensor<B, Rank>>(op::DropoutMask{options.p, options.by_channel, next_generator().state()}, x);
  return std::move(x) * std::move(mask);
}

}  // namespace kiln
