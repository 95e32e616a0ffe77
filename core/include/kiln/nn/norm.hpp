#pragma once

#include "kiln/nn/init.hpp"
#include "kiln/nn/layer_error.hpp"
#include "kiln/nn/shared_batch.hpp"
#include "kiln/tensor/conv.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/norm.hpp"

namespace kiln {

namespace detail {

template <class B, std::size_t Rank = 1>
std::optional<nn::Parameter<B, Rank>> affine_parameter(bool wanted, const Shape& shape, int value) {
  if (!wanted) return std::nullopt;
  return Tensor<B, Rank>::full(shape, value);
}

/// The parameter, or a tensor filled with `value` if the layer is not affine.
template <class B, std::size_t Rank>
Tensor<B, Rank> or_neutral(const std::optional<nn::Parameter<B, Rank>>& parameter, const Shape& shape, int value,
                           const AnyTensor auto& x) {
  return parameter ? parameter->get() : Tensor<B, Rank>::full(shape, value, x.options());
}

}  // namespace detail

namespace nn {

/// The options of `BatchNorm`.
struct BatchNormOptions {
  static constexpr std::string_view type_name = "BatchNormOptions";
  std::int64_t num_features = 0;  ///< The number of channels.
  double eps = 1e-5;              ///< Added to the variance.
  double momentum = 0.1;          ///< The weight of each new batch in the running statistics.
  bool affine = true;             ///< Whether the layer has a weight and a bias.

  /// The shape of the parameters, [num_features]. Throws unless that is positive.
  Shape shape() const { return {detail::layer_size("BatchNorm", "num_features", num_features)}; }
};

/// The options of `GroupNorm`.
struct GroupNormOptions {
  static constexpr std::string_view type_name = "GroupNormOptions";
  std::int64_t num_groups = 0;    ///< The number of groups, which must divide `num_channels`.
  std::int64_t num_channels = 0;  ///< The number of channels.
  double eps = 1e-5;              ///< Added to the variance.
  bool affine = true;             ///< Whether the layer has a weight and a bias.

  /// The number of groups.
  std::int64_t groups() const { return num_groups; }
  /// The shape of the parameters, [num_channels]. Throws if a size is invalid.
  Shape shape() const {
    detail::require(detail::layer_size("GroupNorm", "num_channels", num_channels) %
                            detail::layer_size("GroupNorm", "num_groups", num_groups) ==
                        0,
                    "GroupNorm: num_groups={} must divide num_channels={}", num_groups, num_channels);
    return {num_channels};
  }
};

/// The options of `InstanceNorm`.
struct InstanceNormOptions {
  static constexpr std::string_view type_name = "InstanceNormOptions";
  std::int64_t num_features = 0;  ///< The number of channels.
  double eps = 1e-5;              ///< Added to the variance.
  bool affine = false;            ///< Whether the layer has a weight and a bias.

  /// The number of groups: one for each channel.
  std::int64_t groups() const { return num_features; }
  /// The shape of the parameters, [num_features]. Throws unless that is positive.
  Shape shape() const { return {detail::layer_size("InstanceNorm", "num_features", num_features)}; }
};

/// The options of `LayerNorm`.
template <std::size_t Axes = 1>
struct LayerNormOptions {
  static constexpr std::string_view type_name = "LayerNormOptions";
  PerAxis<Axes> normalized_shape;  ///< The sizes of the input's last `Axes` axes.
  double eps = 1e-5;               ///< Added to the variance.
  bool elementwise_affine = true;  ///< Whether the layer has a weight and a bias.

  /// The shape of the parameters, `normalized_shape`. Throws unless each size is positive.
  Shape shape() const {
    for (const std::int64_t size : normalized_shape.dims()) detail::layer_size("LayerNorm", "normalized_shape", size);
    return normalized_shape.dims();
  }
};

/// The options of `RMSNorm`.
struct RMSNormOptions {
  static constexpr std::string_view type_name = "RMSNormOptions";
  std::int64_t normalized_shape = 0;  ///< The size of the input's last axis.
  std::optional<double> eps = {};     ///< Added to the mean square. By default it is the machine epsilon.
  bool elementwise_affine = true;     ///< Whether the layer has a weight.

  /// The shape of the weight, [normalized_shape]. Throws unless that is positive.
  Shape shape() const { return {detail::layer_size("RMSNorm", "normalized_shape", normalized_shape)}; }
};

}  // namespace nn

namespace detail {

template <class B>
struct RMSNormFields {
  static constexpr std::string_view layer_name = "RMSNorm";
  nn::RMSNormOptions options;
  std::optional<nn::Parameter<B, 1>> weight = affine_parameter<B>(options.elementwise_affine, options.shape(), 1);

  template <std::size_t Rank>
  Tensor<B, Rank> forward(const Tensor<B, Rank>& x) const {
    return in_layer(*this, [&] { return rms_norm(x, or_neutral(weight, options.shape(), 1, x), options.eps); });
  }
};

template <class B>
struct BatchNormFields {
  static constexpr std::string_view layer_name = "BatchNorm";
  nn::BatchNormOptions options;
  std::optional<nn::Parameter<B, 1>> weight = affine_parameter<B>(options.affine, options.shape(), 1);
  std::optional<nn::Parameter<B, 1>> bias = affine_parameter<B>(options.affine, options.shape(), 0);
  mutable nn::Buffer<B, 1> running_mean = Tensor<B, 1>::zeros(options.shape());
  mutable nn::Buffer<B, 1> running_var = Tensor<B, 1>::ones(options.shape());
  mutable nn::Buffer<B, 0, Int> num_batches_tracked = Tensor<B, 0, Int>::zeros({});
  nn::Mode<B> mode = {};

  template <std::size_t Rank>
  Tensor<B, Rank> forward(Tensor<B, Rank> x) const {
    static_assert(Rank >= 2, "wrong rank: batch norm takes [N, C, ...]");
    return in_layer(*this, [&] { return normalised(std::move(x)); });
  }

 private:
  template <std::size_t Rank>
  Tensor<B, Rank> normalised(Tensor<B, Rank> x) const {
    Tensor<B, 1> scale = or_neutral(weight, options.shape(), 1, x);
    Tensor<B, 1> shift = or_neutral(bias, options.shape(), 0, x);
    if (!mode.training || running_mean.is_frozen()) {
      return batch_norm_inference(std::move(x), std::move(scale), std::move(shift), running_mean.get(),
                                  running_var.get(), options.eps);
    }
    if constexpr (requires { SharedBatchNorm<B>::run; }) {
      if (SharedBatch* batch = SharedBatch::active()) {
        auto whole = SharedBatchNorm<B>::run(*batch, x.primitive(), scale.primitive(), shift.primitive(), options.eps);
        if (!DrawTape::is_replaying()) track(Tensor<B, 1>(whole.mean), Tensor<B, 1>(whole.inverse_std), whole.count);
        return Tensor<B, Rank>(std::move(whole.output));
      }
    }
    const auto count = x.numel() / options.num_features;
    auto [y, mean, inverse_std] = batch_norm(std::move(x), std::move(scale), std::move(shift), options.eps);
    if (count > 0 && !DrawTape::is_replaying()) track(mean, inverse_std, count);
    return std::move(y);
  }

  void track(const Tensor<B, 1>& mean, const Tensor<B, 1>& inverse_std, SymInt count) const {
    // The counter's lock covers all three buffers.
    num_batches_tracked.update([&](const Tensor<B, 0, Int>& batches) {
      const op::RunningStatistics blend{options.momentum, options.eps, count};
      auto [new_mean, new_variance] = call_untyped<B>(blend, running_mean.get(), running_var.get(), mean, inverse_std);
      running_mean.set(Tensor<B, 1>(std::move(new_mean)));
      running_var.set(Tensor<B, 1>(std::move(new_variance)));
      return batches + 1;
    });
  }
};

template <class B, class Options>
struct SampleNormFields {
  static constexpr std::string_view layer_name =
      std::same_as<Options, nn::GroupNormOptions> ? "GroupNorm" : "InstanceNorm";
  Options options;
  std::optional<nn::Parameter<B, 1>> weight = affine_parameter<B>(options.affine, options.shape(), 1);
  std::optional<nn::Parameter<B, 1>> bias = affine_parameter<B>(options.affine, options.shape(), 0);

  template <std::size_t Rank>
  Tensor<B, Rank> forward(const Tensor<B, Rank>& x) const {
    return in_layer(*this, [&] {
      return group_norm(x, options.groups(), or_neutral(weight, options.shape(), 1, x),
                        or_neutral(bias, options.shape(), 0, x), options.eps);
    });
  }
};

template <class B, std::size_t Axes>
struct LayerNormFields {
  static constexpr std::string_view layer_name = "LayerNorm";
  nn::LayerNormOptions<Axes> options;
  std::optional<nn::Parameter<B, Axes>> weight =
      affine_parameter<B, Axes>(options.elementwise_affine, options.shape(), 1);
  std::optional<nn::Parameter<B, Axes>> bias =
      affine_parameter<B, Axes>(options.elementwise_affine, options.shape(), 0);

  template <std::size_t Rank>
  Tensor<B, Rank> forward(const Tensor<B, Rank>& x) const {
    return in_layer(*this, [&] {
      return layer_norm(x, or_neutral(weight, options.shape(), 1, x), or_neutral(bias, options.shape(), 0, x),
                        options.eps);
    });
  }
};

}  // namespace detail

namespace nn {

/// Batch norm for any rank, made from `BatchNormOptions`. It has `weight` and `bias` [C] if affine, and the buffers
/// `running_mean` [C], `running_var` [C] and `num_batches_tracked`. `forward` takes and gives [N, C, ...]. It uses the
/// running statistics in evaluation mode or if they are frozen; otherwise it uses the batch's, and updates them.
template <class B>
using BatchNorm = detail::Constructed<detail::BatchNormFields<B>>;

/// `torch.nn.BatchNorm1d`: `BatchNorm`, for [N, C] or [N, C, L].
template <class B>
using BatchNorm1d = BatchNorm<B>;
/// `torch.nn.BatchNorm2d`: `BatchNorm`, for [N, C, H, W].
template <class B>
using BatchNorm2d = BatchNorm<B>;
/// `torch.nn.BatchNorm3d`: `BatchNorm`, for [N, C, D, H, W].
template <class B>
using BatchNorm3d = BatchNorm<B>;

/// `torch.nn.GroupNorm`, made from `GroupNormOptions`. It has `weight` and `bias` [C] if affine. `forward` takes and
/// gives [N, C, ...], and normalises each group of channels in each sample.
template <class B>
using GroupNorm = detail::Constructed<detail::SampleNormFields<B, GroupNormOptions>>;
/// `torch.nn.InstanceNorm1d` to `3d` without running statistics, made from `InstanceNormOptions`. It has `weight` and
/// `bias` [C] if affine. `forward` takes and gives [N, C, ...], and normalises each channel of each sample.
template <class B>
using InstanceNorm = detail::Constructed<detail::SampleNormFields<B, InstanceNormOptions>>;

/// `torch.nn.LayerNorm`, made from `LayerNormOptions<Axes>`. It has `weight` and `bias` of `normalized_shape` if
/// affine. `forward` normalises its input over the last `Axes` axes, and keeps the shape.
template <class B, std::size_t Axes = 1>
using LayerNorm = detail::Constructed<detail::LayerNormFields<B, Axes>>;

/// `torch.nn.RMSNorm`, made from `RMSNormOptions`. It has `weight` [normalized_shape] if affine. `forward` normalises
/// its input over the last axis, and keeps the shape.
template <class B>
using RMSNorm = detail::Constructed<detail::RMSNormFields<B>>;

}  // namespace nn
}  // namespace kiln
