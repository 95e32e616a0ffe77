#pragma once

#include "kiln/ops/norm.hpp"
#include "kiln/tensor/tensor.hpp"

namespace kiln {

/// The result of `batch_norm`.
template <class B, std::size_t Rank>
struct BatchNormResult {
  Tensor<B, Rank> output;    ///< The normalised tensor, in the input's shape.
  Tensor<B, 1> mean;         ///< The batch mean of each channel, [C].
  Tensor<B, 1> inverse_std;  ///< 1 / sqrt(variance + eps) for each channel, [C].
};

/// `F.batch_norm` in training mode: normalises each channel of `x` [N, C, ...] by the batch's statistics, then applies
/// `weight` and `bias` [C]. `nn::BatchNorm` also keeps running statistics.
template <class B, std::size_t Rank>
BatchNormResult<B, Rank> batch_norm(Tensor<B, Rank> x, Tensor<B, 1> weight, Tensor<B, 1> bias, double eps = 1e-5) {
  auto [y, mean, inverse_std] =
      call_untyped<B>(op::Norm{NormKind::batch_norm, eps}, std::move(x), std::move(weight), std::move(bias));
  return {Tensor<B, Rank>(std::move(y)), Tensor<B, 1>(std::move(mean)), Tensor<B, 1>(std::move(inverse_std))};
}

/// `F.batch_norm` in evaluation mode: normalises `x` [N, C, ...] by the given statistics. The other tensors are [C].
template <class B, std::size_t Rank>
Tensor<B, Rank> batch_norm_inference(Tensor<B, Rank> x, Tensor<B, 1> weight, Tensor<B, 1> bias, Tensor<B, 1> mean,
                                     Tensor<B, 1> variance, double eps = 1e-5) {
  return call<Tensor<B, Rank>>(op::BatchNormInference{eps}, std::move(x), std::move(weight), std::move(bias),
                               std::move(mean), std::move(variance));
}

/// `F.group_norm`: normalises each group of channels in each sample of `x` [N, C, ...]. `weight` and `bias` are [C].
template <class B, std::size_t Rank>
Tensor<B, Rank> group_norm(Tensor<B, Rank> x, std::int64_t groups, Tensor<B, 1> weight, Tensor<B, 1> bias,
                           double eps = 1e-5) {
  const op::Norm norm{NormKind::group_norm, eps, groups};
  return Tensor<B, Rank>(std::get<0>(call_untyped<B>(norm, std::move(x), std::move(weight), std::move(bias))));
}

/// `F.instance_norm`: `group_norm` of `x` [N, C, ...] with one group for each channel.
template <class B, std::size_t Rank>
Tensor<B, Rank> instance_norm(Tensor<B, Rank> x, const Tensor<B, 1>& weight, Tensor<B, 1> bias, double eps = 1e-5) {
  return group_norm(std::move(x), weight.size(0), weight, std::move(bias), eps);
}

/// `F.layer_norm`: normalises `x` over its last axes, whose shape `weight` and `bias` have.
template <class B, std::size_t Rank, std::size_t WeightRank>
Tensor<B, Rank> layer_norm(Tensor<B, Rank> x, Tensor<B, WeightRank> weight, Tensor<B, WeightRank> bias,
                           double eps = 1e-5) {
  const op::Norm norm{NormKind::layer_norm, eps};
  return Tensor<B, Rank>(std::get<0>(call_untyped<B>(norm, std::move(x), std::move(weight), std::move(bias))));
}

/// `F.rms_norm`: divides `x` by the root mean square of its last axes, whose shape `weight` has, and scales it. `eps`
/// defaults to the machine epsilon.
template <class B, std::size_t Rank, std::size_t WeightRank>
Tensor<B, Rank> rms_norm(Tensor<B, Rank> x, Tensor<B, WeightRank> weight, std::optional<double> eps = {}) {
  return call<Tensor<B, Rank>>(op::RmsNorm{eps}, std::move(x), std::move(weight));
}

}  // namespace kiln
