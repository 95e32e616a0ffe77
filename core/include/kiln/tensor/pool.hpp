#pragma once

#include "kiln/ops/pool.hpp"
#include "kiln/tensor/conv.hpp"

/// Pooling, interpolation and padding. A forward function is `f(x, options)`. A backward one is `f(x, grad, options)`,
/// or `f(x, grad, indices, options)` for a max pool, and uses only the shape of `x`.
namespace kiln {

namespace detail {

template <std::size_t Axes, template <std::size_t> class O>
struct SpatialFunction {
  using Options = decltype(O<Axes>::options);

  template <class B, std::size_t Rank>
  auto operator()(Tensor<B, Rank> x, const Options& options) const {
    assert_spatial<Axes, Rank>();
    auto result = call_untyped<B>(O<Axes>{options}, std::move(x));
    if constexpr (std::same_as<decltype(result), Primitive<B>>)
      return Tensor<B, Rank>(std::move(result));
    else
      return WithIndices<B, Rank>::from(std::move(result));
  }
};

template <std::size_t Axes, template <std::size_t> class O>
struct BackwardFunction {
  using Options = decltype(O<Axes>::options);

  template <class B, std::size_t Rank>
  Tensor<B, Rank> operator()(Tensor<B, Rank> x, Tensor<B, Rank> grad, const Options& options) const {
    return call<Tensor<B, Rank>>(O<Axes>{options}, std::move(x), std::move(grad));
  }

  template <class B, std::size_t Rank>
  Tensor<B, Rank> operator()(Tensor<B, Rank> x, Tensor<B, Rank> grad, Tensor<B, Rank, Int> indices,
                             const Options& options) const {
    return call<Tensor<B, Rank>>(O<Axes>{options}, std::move(x), std::move(grad), std::move(indices));
  }
};

template <std::size_t Axes>
struct PadFunction {
  using Options = PadOptions<Axes>;

  template <class B, std::size_t Rank, class Kind>
  Tensor<B, Rank, Kind> operator()(Tensor<B, Rank, Kind> x, const PadOptions<Axes>& options) const {
    static_assert(Rank >= Axes, "wrong rank: the tensor has fewer axes than are to be padded");
    return call<Tensor<B, Rank, Kind>>(op::Pad<Axes>{options}, std::move(x));
  }
};

}  // namespace detail

/// `F.max_pool1d`: `x` [N, C, L] to [N, C, L_out], with `MaxPoolOptions<1>`.
inline constexpr detail::SpatialFunction<1, op::MaxPool> max_pool1d{};
/// `F.max_pool2d`: `x` [N, C, H, W] to [N, C, H_out, W_out], with `MaxPoolOptions<2>`.
inline constexpr detail::SpatialFunction<2, op::MaxPool> max_pool2d{};
/// `F.max_pool3d`: `x` [N, C, D, H, W] to [N, C, D_out, H_out, W_out], with `MaxPoolOptions<3>`.
inline constexpr detail::SpatialFunction<3, op::MaxPool> max_pool3d{};
/// `F.max_pool1d(return_indices=True)`: the values and their flat indices in each channel, as `WithIndices`.
inline constexpr detail::SpatialFunction<1, op::MaxPoolWithIndices> max_pool1d_with_indices{};
/// `F.max_pool2d(return_indices=True)`: the values and their flat indices in each channel, as `WithIndices`.
inline constexpr detail::SpatialFunction<2, op::MaxPoolWithIndices> max_pool2d_with_indices{};
/// `F.max_pool3d(return_indices=True)`: the values and their flat indices in each channel, as `WithIndices`.
inline constexpr detail::SpatialFunction<3, op::MaxPoolWithIndices> max_pool3d_with_indices{};
/// The input gradient of `max_pool1d`, in the shape of `x`. Takes `(x, grad, indices, options)`.
inline constexpr detail::BackwardFunction<1, op::MaxPoolWithIndicesBackward> max_pool1d_with_indices_backward{};
/// The input gradient of `max_pool2d`, in the shape of `x`. Takes `(x, grad, indices, options)`.
inline constexpr detail::BackwardFunction<2, op::MaxPoolWithIndicesBackward> max_pool2d_with_indices_backward{};
/// The input gradient of `max_pool3d`, in the shape of `x`. Takes `(x, grad, indices, options)`.
inline constexpr detail::BackwardFunction<3, op::MaxPoolWithIndicesBackward> max_pool3d_with_indices_backward{};

/// `F.avg_pool1d`: `x` [N, C, L] to [N, C, L_out], with `AvgPoolOptions<1>`.
inline constexpr detail::SpatialFunction<1, op::AvgPool> avg_pool1d{};
/// `F.avg_pool2d`: `x` [N, C, H, W] to [N, C, H_out, W_out], with `AvgPoolOptions<2>`.
inline constexpr detail::SpatialFunction<2, op::AvgPool> avg_pool2d{};
/// `F.avg_pool3d`: `x` [N, C, D, H, W] to [N, C, D_out, H_out, W_out], with `AvgPoolOptions<3>`.
inline constexpr detail::SpatialFunction<3, op::AvgPool> avg_pool3d{};
/// The input gradient of `avg_pool1d`, in the shape of `x`. Takes `(x, grad, options)`.
inline constexpr detail::BackwardFunction<1, op::AvgPoolBackward> avg_pool1d_backward{};
/// The input gradient of `avg_pool2d`, in the shape of `x`. Takes `(x, grad, options)`.
inline constexpr detail::BackwardFunction<2, op::AvgPoolBackward> avg_pool2d_backward{};
/// The input gradient of `avg_pool3d`, in the shape of `x`. Takes `(x, grad, options)`.
inline constexpr detail::BackwardFunction<3, op::AvgPoolBackward> avg_pool3d_backward{};

/// `F.adaptive_avg_pool1d`: `x` [N, C, L] to [N, C, L_out], with `AdaptivePoolOptions<1>`.
inline constexpr detail::SpatialFunction<1, op::AdaptiveAvgPool> adaptive_avg_pool1d{};
/// `F.adaptive_avg_pool2d`: `x` [N, C, H, W] to [N, C, H_out, W_out], with `AdaptivePoolOptions<2>`.
inline constexpr detail::SpatialFunction<2, op::AdaptiveAvgPool> adaptive_avg_pool2d{};
/// `F.adaptive_avg_pool3d`: `x` [N, C, D, H, W] to [N, C, D_out, H_out, W_out], with `AdaptivePoolOptions<3>`.
inline constexpr detail::SpatialFunction<3, op::AdaptiveAvgPool> adaptive_avg_pool3d{};
/// The input gradient of `adaptive_avg_pool1d`, in the shape of `x`. Takes `(x, grad, options)`.
inline constexpr detail::BackwardFunction<1, op::AdaptiveAvgPoolBackward> adaptive_avg_pool1d_backward{};
/// The input gradient of `adaptive_avg_pool2d`, in the shape of `x`. Takes `(x, grad, options)`.
inline constexpr detail::BackwardFunction<2, op::AdaptiveAvgPoolBackward> adaptive_avg_pool2d_backward{};
/// The input gradient of `adaptive_avg_pool3d`, in the shape of `x`. Takes `(x, grad, options)`.
inline constexpr detail::BackwardFunction<3, op::AdaptiveAvgPoolBackward> adaptive_avg_pool3d_backward{};
/// `F.adaptive_max_pool1d`: `x` [N, C, L] to [N, C, L_out], with `AdaptivePoolOptions<1>`.
inline constexpr detail::SpatialFunction<1, op::AdaptiveMaxPool> adaptive_max_pool1d{};
/// `F.adaptive_max_pool2d`: `x` [N, C, H, W] to [N, C, H_out, W_out], with `AdaptivePoolOptions<2>`.
inline constexpr detail::SpatialFunction<2, op::AdaptiveMaxPool> adaptive_max_pool2d{};
/// `F.adaptive_max_pool3d`: `x` [N, C, D, H, W] to [N, C, D_out, H_out, W_out], with `AdaptivePoolOptions<3>`.
inline constexpr detail::SpatialFunction<3, op::AdaptiveMaxPool> adaptive_max_pool3d{};
/// `F.adaptive_max_pool1d(return_indices=True)`: the values and their flat indices in each channel, as `WithIndices`.
inline constexpr detail::SpatialFunction<1, op::AdaptiveMaxPoolWithIndices> adaptive_max_pool1d_with_indices{};
/// `F.adaptive_max_pool2d(return_indices=True)`: the values and their flat indices in each channel, as `WithIndices`.
inline constexpr detail::SpatialFunction<2, op::AdaptiveMaxPoolWithIndices> adaptive_max_pool2d_with_indices{};
/// `F.adaptive_max_pool3d(return_indices=True)`: the values and their flat indices in each channel, as `WithIndices`.
inline constexpr detail::SpatialFunction<3, op::AdaptiveMaxPoolWithIndices> adaptive_max_pool3d_with_indices{};
/// The input gradient of `adaptive_max_pool1d`, in the shape of `x`. Takes `(x, grad, indices, options)`.
inline constexpr detail::BackwardFunction<1, op::AdaptiveMaxPoolBackward> adaptive_max_pool1d_backward{};
/// The input gradient of `adaptive_max_pool2d`, in the shape of `x`. Takes `(x, grad, indices, options)`.
inline constexpr detail::BackwardFunction<2, op::AdaptiveMaxPoolBackward> adaptive_max_pool2d_backward{};
/// The input gradient of `adaptive_max_pool3d`, in the shape of `x`. Takes `(x, grad, indices, options)`.
inline constexpr detail::BackwardFunction<3, op::AdaptiveMaxPoolBackward> adaptive_max_pool3d_backward{};

/// `F.pad` on the last axis of a tensor of any rank and kind, with `PadOptions<1>`.
inline constexpr detail::PadFunction<1> pad1d{};
/// `F.pad` on the last 2 axes, listed in order, of a tensor of any rank and kind, with `PadOptions<2>`.
inline constexpr detail::PadFunction<2> pad2d{};
/// `F.pad` on the last 3 axes, listed in order, of a tensor of any rank and kind, with `PadOptions<3>`.
inline constexpr detail::PadFunction<3> pad3d{};
/// The input gradient of `pad1d`, in the shape of `x`. Takes `(x, grad, options)`.
inline constexpr detail::BackwardFunction<1, op::PadBackward> pad1d_backward{};
/// The input gradient of `pad2d`, in the shape of `x`. Takes `(x, grad, options)`.
inline constexpr detail::BackwardFunction<2, op::PadBackward> pad2d_backward{};
/// The input gradient of `pad3d`, in the shape of `x`. Takes `(x, grad, options)`.
inline constexpr detail::BackwardFunction<3, op::PadBackward> pad3d_backward{};

/// `F.interpolate`: resizes the 1, 2 or 3 axes after [N, C], by nearest or linear interpolation.
template <class B, std::size_t Rank>
  requires(Rank >= 3 && Rank <= 5)
Tensor<B, Rank> interpolate(Tensor<B, Rank> x, const InterpolateOptions<Rank - 2>& options) {
  return call<Tensor<B, Rank>>(op::Interpolate<Rank - 2>{options}, std::move(x));
}

/// The input gradient of `interpolate`, in the shape of `x`, from the output's gradient `grad`.
template <class B, std::size_t Rank>
  requires(Rank >= 3 && Rank <= 5)
Tensor<B, Rank> interpolate_backward(Tensor<B, Rank> x, Tensor<B, Rank> grad,
                                     const InterpolateOptions<Rank - 2>& options) {
  return call<Tensor<B, Rank>>(op::InterpolateBackward<Rank - 2>{options}, std::move(x), std::move(grad));
}

}  // namespace kiln
