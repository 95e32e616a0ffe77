#pragma once

#include "kiln/nn/layer_error.hpp"
#include "kiln/tensor/pool.hpp"

/// Pooling and upsampling as layers, for `Sequential`. They hold no tensors, so they take no backend argument.
namespace kiln::nn {

/// Max pooling over `Axes` spatial axes. It has no parameters.
template <std::size_t Axes>
struct MaxPool {
  static constexpr std::string_view layer_name = "MaxPool";
  static constexpr std::size_t axes = Axes;  ///< The number of spatial axes.
  MaxPoolOptions<Axes> options;              ///< The kernel size, stride, padding, dilation and ceil mode.

  /// Maps [N, C, ...] to [N, C, ...] with new spatial sizes.
  auto forward(AnyTensor auto x) const {
    return detail::in_layer(*this, [&] { return detail::SpatialFunction<Axes, op::MaxPool>{}(std::move(x), options); });
  }
};

/// Average pooling over `Axes` spatial axes. It has no parameters.
template <std::size_t Axes>
struct AvgPool {
  static constexpr std::string_view layer_name = "AvgPool";
  static constexpr std::size_t axes = Axes;  ///< The number of spatial axes.
  AvgPoolOptions<Axes> options;  ///< The kernel size, stride, padding, ceil mode and whether padding counts.

  /// Maps [N, C, ...] to [N, C, ...] with new spatial sizes.
  auto forward(AnyTensor auto x) const {
    return detail::in_layer(*this, [&] { return detail::SpatialFunction<Axes, op::AvgPool>{}(std::move(x), options); });
  }
};

/// Max pooling to a fixed output size over `Axes` spatial axes. It has no parameters.
template <std::size_t Axes>
struct AdaptiveMaxPool {
  static constexpr std::string_view layer_name = "AdaptiveMaxPool";
  static constexpr std::size_t axes = Axes;  ///< The number of spatial axes.
  AdaptivePoolOptions<Axes> options;         ///< The output size.

  /// Maps [N, C, ...] to [N, C, ...] with new spatial sizes.
  auto forward(AnyTensor auto x) const {
    return detail::in_layer(
        *this, [&] { return detail::SpatialFunction<Axes, op::AdaptiveMaxPool>{}(std::move(x), options); });
  }
};

/// Average pooling to a fixed output size over `Axes` spatial axes. It has no parameters.
template <std::size_t Axes>
struct AdaptiveAvgPool {
  static constexpr std::string_view layer_name = "AdaptiveAvgPool";
  static constexpr std::size_t axes = Axes;  ///< The number of spatial axes.
  AdaptivePoolOptions<Axes> options;         ///< The output size.

  /// Maps [N, C, ...] to [N, C, ...] with new spatial sizes.
  auto forward(AnyTensor auto x) const {
    return detail::in_layer(
        *this, [&] { return detail::SpatialFunction<Axes, op::AdaptiveAvgPool>{}(std::move(x), options); });
  }
};

/// `torch.nn.Upsample`: interpolation over `Axes` spatial axes. It has no parameters.
template <std::size_t Axes>
struct Upsample {
  static constexpr std::string_view layer_name = "Upsample";
  static constexpr std::size_t axes = Axes;  ///< The number of spatial axes.
  InterpolateOptions<Axes> options;          ///< The output size or scale factor, and the mode.

  /// Maps [N, C, ...] to [N, C, ...] with new spatial sizes.
  auto forward(AnyTensor auto x) const {
    return detail::in_layer(*this,
                            [&] { return detail::SpatialFunction<Axes, op::Interpolate>{}(std::move(x), options); });
  }
};

using MaxPool1d = MaxPool<1>;                  ///< `torch.nn.MaxPool1d`, on [N, C, L].
using MaxPool2d = MaxPool<2>;                  ///< `torch.nn.MaxPool2d`, on [N, C, H, W].
using MaxPool3d = MaxPool<3>;                  ///< `torch.nn.MaxPool3d`, on [N, C, D, H, W].
using AvgPool1d = AvgPool<1>;                  ///< `torch.nn.AvgPool1d`, on [N, C, L].
using AvgPool2d = AvgPool<2>;                  ///< `torch.nn.AvgPool2d`, on [N, C, H, W].
using AvgPool3d = AvgPool<3>;                  ///< `torch.nn.AvgPool3d`, on [N, C, D, H, W].
using AdaptiveMaxPool1d = AdaptiveMaxPool<1>;  ///< `torch.nn.AdaptiveMaxPool1d`, on [N, C, L].
using AdaptiveMaxPool2d = AdaptiveMaxPool<2>;  ///< `torch.nn.AdaptiveMaxPool2d`, on [N, C, H, W].
using AdaptiveMaxPool3d = AdaptiveMaxPool<3>;  ///< `torch.nn.AdaptiveMaxPool3d`, on [N, C, D, H, W].
using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;  ///< `torch.nn.AdaptiveAvgPool1d`, on [N, C, L].
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;  ///< `torch.nn.AdaptiveAvgPool2d`, on [N, C, H, W].
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;  ///< `torch.nn.AdaptiveAvgPool3d`, on [N, C, D, H, W].
using Upsample1d = Upsample<1>;                ///< `torch.nn.Upsample`, on [N, C, L].
using Upsample2d = Upsample<2>;                ///< `torch.nn.Upsample`, on [N, C, H, W].
using Upsample3d = Upsample<3>;                ///< `torch.nn.Upsample`, on [N, C, D, H, W].

}  // namespace kiln::nn
