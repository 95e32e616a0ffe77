#pragma once

#include "kiln/ops/pool.hpp"
#include "kiln/tensor/conv.hpp"

/// Pools, interpolation and padding. A forward function is `f(x, options)`, and a backward one
/// `f(x, grad, options)`, or `f(x, grad, indices, options)` for a max pool. Backward uses only the shape of `x`.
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

/// With `MaxPoolOptions`.
inline constexpr detail::SpatialFunction<1, op::MaxPool> max_pool1d{};
inline constexpr detail::SpatialFunction<2, op::MaxPool> max_pool2d{};
inline constexpr detail::SpatialFunction<3, op::MaxPool> max_pool3d{};
inline constexpr detail::SpatialFunction<1, op::MaxPoolWithIndices> max_pool1d_with_indices{};
inline constexpr detail::SpatialFunction<2, op::MaxPoolWithIndices> max_pool2d_with_indices{};
inline constexpr detail::SpatialFunction<3, op::MaxPoolWithIndices> max_pool3d_with_indices{};
inline constexpr detail::BackwardFunction<1, op::MaxPoolWithIndicesBackward> max_pool1d_with_indices_backward{};
inline constexpr detail::BackwardFunction<2, op::MaxPoolWithIndicesBackward> max_pool2d_with_indices_backward{};
inline constexpr detail::BackwardFunction<3, op::MaxPoolWithIndicesBackward> max_pool3d_with_indices_backward{};

/// With `AvgPoolOptions`.
inline constexpr detail::SpatialFunction<1, op::AvgPool> avg_pool1d{};
inline constexpr detail::SpatialFunction<2, op::AvgPool> avg_pool2d{};
inline constexpr detail::SpatialFunction<3, op::AvgPool> avg_pool3d{};
inline constexpr detail::BackwardFunction<1, op::AvgPoolBackward> avg_pool1d_backward{};
inline constexpr detail::BackwardFunction<2, op::AvgPoolBackward> avg_pool2d_backward{};
inline constexpr detail::BackwardFunction<3, op::AvgPoolBackward> avg_pool3d_backward{};

/// With `AdaptivePoolOptions`.
inline constexpr detail::SpatialFunction<1, op::AdaptiveAvgPool> adaptive_avg_pool1d{};
inline constexpr detail::SpatialFunction<2, op::AdaptiveAvgPool> adaptive_avg_pool2d{};
inline constexpr detail::SpatialFunction<3, op::AdaptiveAvgPool> adaptive_avg_pool3d{};
inline constexpr detail::BackwardFunction<1, op::AdaptiveAvgPoolBackward> adaptive_avg_pool1d_backward{};
inline constexpr detail::BackwardFunction<2, op::AdaptiveAvgPoolBackward> adaptive_avg_pool2d_backward{};
inline constexpr detail::BackwardFunction<3, op::AdaptiveAvgPoolBackward> adaptive_avg_pool3d_backward{};
inline constexpr detail::SpatialFunction<1, op::AdaptiveMaxPool> adaptive_max_pool1d{};
inline constexpr detail::SpatialFunction<2, op::AdaptiveMaxPool> adaptive_max_pool2d{};
inline constexpr detail::SpatialFunction<3, op::AdaptiveMaxPool> adaptive_max_pool3d{};
inline constexpr detail::SpatialFunction<1, op::AdaptiveMaxPoolWithIndices> adaptive_max_pool1d_with_indices{};
inline constexpr detail::SpatialFunction<2, op::AdaptiveMaxPoolWithIndices> adaptive_max_pool2d_with_indices{};
inline constexpr detail::SpatialFunction<3, op::AdaptiveMaxPoolWithIndices> adaptive_max_pool3d_with_indices{};
inline constexpr detail::BackwardFunction<1, op::AdaptiveMaxPoolBackward> adaptive_max_pool1d_backward{};
inline constexpr detail::BackwardFunction<2, op::AdaptiveMaxPoolBackward> adaptive_max_pool2d_backward{};
inline constexpr detail::BackwardFunction<3, op::AdaptiveMaxPoolBackward> adaptive_max_pool3d_backward{};

/// With `PadOptions`, on the last 1, 2 or 3 axes of a tensor of any rank and kind.
inline constexpr detail::PadFunction<1> pad1d{};
inline constexpr detail::PadFunction<2> pad2d{};
inline constexpr detail::PadFunction<3> pad3d{};
inline constexpr detail::BackwardFunction<1, op::PadBackward> pad1d_backward{};
inline constexpr detail::BackwardFunction<2, op::PadBackward> pad2d_backward{};
inline constexpr detail::BackwardFunction<3, op::PadBackward> pad3d_backward{};

/// Resizes the 1, 2 or 3 axes after [N, C].
template <class B, std::size_t Rank>
  requires(Rank >= 3 && Rank <= 5)
Tensor<B, Rank> interpolate(Tensor<B, Rank> x, const InterpolateOptions<Rank - 2>& options) {
  return call<Tensor<B, Rank>>(op::Interpolate<Rank - 2>{options}, std::move(x));
}

template <class B, std::size_t Rank>
  requires(Rank >= 3 && Rank <= 5)
Tensor<B, Rank> interpolate_backward(Tensor<B, Rank> x, Tensor<B, Rank> grad,
                                     const InterpolateOptions<Rank - 2>& options) {
  return call<Tensor<B, Rank>>(op::InterpolateBackward<Rank - 2>{options}, std::move(x), std::move(grad));
}

}  // namespace kiln
