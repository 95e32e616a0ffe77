#pragma once

#include "kiln/nn/init.hpp"
#include "kiln/nn/layer_error.hpp"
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

/// The parameter, or for a layer without one the value that changes nothing.
template <class B, std::size_t Rank>
Tensor<B, Rank> or_neutral(const std::optional<nn::Parameter<B, Rank>>& parameter, const Shape& shape, int value,
                           const AnyTensor auto& x) {
  return parameter ? parameter->get() : Tensor<B, Rank>::full(shape, value, x.options());
}

}  // namespace detail

namespace nn {

struct BatchNormOptions {
  static constexpr std::string_view type_name = "BatchNormOptions";
  std::int64_t num_features = 0;
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;

  Shape shape() const { return {detail::layer_size("BatchNorm", "num_features", num_features)}; }
};

struct GroupNormOptions {
  static constexpr std::string_view type_name = "GroupNormOptions";
  std::int64_t num_groups = 0;
  std::int64_t num_channels = 0;
  double eps = 1e-5;
  bool affine = true;

  std::int64_t groups() const { return num_groups; }
  Shape shape() const {
    detail::require(detail::layer_size("GroupNorm", "num_channels", num_channels) %
                            detail::layer_size("GroupNorm", "num_groups", num_groups) ==
                        0,
                    "GroupNorm: num_groups={} must divide num_channels={}", num_groups, num_channels);
    return {num_channels};
  }
};

struct InstanceNormOptions {
  static constexpr std::string_view type_name = "InstanceNormOptions";
  std::int64_t num_features = 0;
  double eps = 1e-5;
  bool affine = false;

  std::int64_t groups() const { return num_features; }
  Shape shape() const { return {detail::layer_size("InstanceNorm", "num_features", num_features)}; }
};

template <std::size_t Axes = 1>
struct LayerNormOptions {
  static constexpr std::string_view type_name = "LayerNormOptions";
  PerAxis<Axes> normalized_shape;
  double eps = 1e-5;
  bool elementwise_affine = true;

  Shape shape() const {
    for (const std::int64_t size : normalized_shape.dims()) detail::layer_size("LayerNorm", "normalized_shape", size);
    return normalized_shape.dims();
  }
};

}  // namespace nn

namespace detail {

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
    const std::int64_t count = x.numel() / options.num_features;
    auto [y, mean, inverse_std] = batch_norm(std::move(x), std::move(scale), std::move(shift), options.eps);
    if (count > 0 && !DrawTape::is_replaying()) track(mean, inverse_std, count);
    return std::move(y);
  }

  void track(const Tensor<B, 1>& mean, const Tensor<B, 1>& inverse_std, std::int64_t count) const {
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

/// For [N, C, ...] of any rank. With frozen statistics it uses them, also in training.
template <class B>
using BatchNorm = detail::Constructed<detail::BatchNormFields<B>>;

template <class B>
using BatchNorm1d = BatchNorm<B>;
template <class B>
using BatchNorm2d = BatchNorm<B>;
template <class B>
using BatchNorm3d = BatchNorm<B>;

/// Normalises groups of channels within each sample of [N, C, ...].
template <class B>
using GroupNorm = detail::Constructed<detail::SampleNormFields<B, GroupNormOptions>>;
template <class B>
using InstanceNorm = detail::Constructed<detail::SampleNormFields<B, InstanceNormOptions>>;

/// Normalises over the last `Axes` axes.
template <class B, std::size_t Axes = 1>
using LayerNorm = detail::Constructed<detail::LayerNormFields<B, Axes>>;

template <class B>
using BatchNormFields [[deprecated("internal; use the layer itself")]] = detail::BatchNormFields<B>;
template <class B, class Options>
using SampleNormFields [[deprecated("internal; use the layer itself")]] = detail::SampleNormFields<B, Options>;
template <class B, std::size_t Axes>
using LayerNormFields [[deprecated("internal; use the layer itself")]] = detail::LayerNormFields<B, Axes>;

}  // namespace nn
}  // namespace kiln
