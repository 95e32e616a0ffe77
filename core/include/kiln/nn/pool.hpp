#pragma once

#include "kiln/nn/layer_error.hpp"
#include "kiln/tensor/pool.hpp"

/// Pools as layers, for `Sequential`. They hold no tensor, so they name no backend.
namespace kiln::nn {

template <std::size_t Axes>
struct MaxPool {
  static constexpr std::string_view layer_name = "MaxPool";
  static constexpr std::size_t axes = Axes;
  MaxPoolOptions<Axes> options;

  auto forward(AnyTensor auto x) const {
    return detail::in_layer(*this, [&] { return detail::SpatialFunction<Axes, op::MaxPool>{}(std::move(x), options); });
  }
};

template <std::size_t Axes>
struct AvgPool {
  static constexpr std::string_view layer_name = "AvgPool";
  static constexpr std::size_t axes = Axes;
  AvgPoolOptions<Axes> options;

  auto forward(AnyTensor auto x) const {
    return detail::in_layer(*this, [&] { return detail::SpatialFunction<Axes, op::AvgPool>{}(std::move(x), options); });
  }
};

template <std::size_t Axes>
struct AdaptiveMaxPool {
  static constexpr std::string_view layer_name = "AdaptiveMaxPool";
  static constexpr std::size_t axes = Axes;
  AdaptivePoolOptions<Axes> options;

  auto forward(AnyTensor auto x) const {
    return detail::in_layer(
        *this, [&] { return detail::SpatialFunction<Axes, op::AdaptiveMaxPool>{}(std::move(x), options); });
  }
};

template <std::size_t Axes>
struct AdaptiveAvgPool {
  static constexpr std::string_view layer_name = "AdaptiveAvgPool";
  static constexpr std::size_t axes = Axes;
  AdaptivePoolOptions<Axes> options;

  auto forward(AnyTensor auto x) const {
    return detail::in_layer(
        *this, [&] { return detail::SpatialFunction<Axes, op::AdaptiveAvgPool>{}(std::move(x), options); });
  }
};

template <std::size_t Axes>
struct Upsample {
  static constexpr std::string_view layer_name = "Upsample";
  static constexpr std::size_t axes = Axes;
  InterpolateOptions<Axes> options;

  auto forward(AnyTensor auto x) const {
    return detail::in_layer(*this,
                            [&] { return detail::SpatialFunction<Axes, op::Interpolate>{}(std::move(x), options); });
  }
};

using MaxPool1d = MaxPool<1>;
using MaxPool2d = MaxPool<2>;
using MaxPool3d = MaxPool<3>;
using AvgPool1d = AvgPool<1>;
using AvgPool2d = AvgPool<2>;
using AvgPool3d = AvgPool<3>;
using AdaptiveMaxPool1d = AdaptiveMaxPool<1>;
using AdaptiveMaxPool2d = AdaptiveMaxPool<2>;
using AdaptiveMaxPool3d = AdaptiveMaxPool<3>;
using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;
using Upsample1d = Upsample<1>;
using Upsample2d = Upsample<2>;
using Upsample3d = Upsample<3>;

}  // namespace kiln::nn
