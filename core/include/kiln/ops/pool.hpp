#pragma once

#include "kiln/ops/resample.hpp"

namespace kiln {

/// The options of a max pool, as in `F.max_pool2d`.
template <std::size_t Axes>
struct MaxPoolOptions {
  static constexpr std::string_view type_name = "MaxPoolOptions";
  PerAxis<Axes> kernel_size;           ///< The window's size.
  PerAxis<Axes> stride = kernel_size;  ///< The step between windows.
  Padding<Axes> padding = 0;           ///< Counts as -inf. At most half a window on each side.
  PerAxis<Axes> dilation = 1;          ///< The spacing between a window's elements.
  bool ceil_mode = false;              ///< Whether the output's size is rounded up instead of down.

  /// Checks `x`, and works out the window's geometry on it. Errors name `op`.
  Window window(const TensorMeta& x, std::string_view op = "max_pool") const;
};

/// The options of an average pool, as in `F.avg_pool2d`.
template <std::size_t Axes>
struct AvgPoolOptions {
  static constexpr std::string_view type_name = "AvgPoolOptions";
  PerAxis<Axes> kernel_size;           ///< The window's size.
  PerAxis<Axes> stride = kernel_size;  ///< The step between windows.
  Padding<Axes> padding = 0;           ///< Zeros. At most half a window on each side.
  bool ceil_mode = false;              ///< Whether the output's size is rounded up instead of down.
  bool count_include_pad = true;       ///< Whether padding counts in the divisor.

  /// Checks `x`, and works out the window's geometry on it.
  Window window(const TensorMeta& x) const;
};

/// The options of an adaptive pool, as in `F.adaptive_avg_pool2d`.
template <std::size_t Axes>
struct AdaptivePoolOptions {
  static constexpr std::string_view type_name = "AdaptivePoolOptions";
  PerAxis<Axes> output_size;  ///< The output's spatial sizes.

  /// Checks `x`, and returns the output's shape, dtype and device. Errors name `op`.
  TensorMeta output(const TensorMeta& x, std::string_view op) const;
};

namespace detail {

/// `op` is the name for errors, if the options take one.
template <class Options>
TensorMeta pooled(const TensorMeta& x, const Options& options, const auto&... op) {
  const Window window = options.window(x.example(), op...);
  return x.with(x.shape.before(2) + windowed_sizes(x.shape, window, options.padding.same, options.ceil_mode));
}

Taps average_taps(const Window& window, bool count_include_pad);
Taps adaptive_average_taps(const Shape& input, const Dims& output);
TensorMeta infer_max_pool_backward(std::string_view op, const TensorMeta& x, const TensorMeta& y,
                                   const TensorMeta& grad, const TensorMeta& indices);

/// As in PyTorch, a tie goes to the first element, but among NaNs the last one wins.
template <class B>
std::array<Primitive<B>, 2> max_over_taps(const Value<B>& x, const Taps& taps, const Shape& result) {
  const Value<B> table = Value<B>::from(inside_plane_taps(taps), x.device());
  const Value<B> windows = x.flatten(2).index_select(2, table);
  const Value<B> first = windows.argmax(3);
  const Value<B> last = Scalar(table.size(1) - 1) - windows.flip(3).argmax(3);
  const Value<B> best = windows.gather(3, first);
  const Value<B> index = table.expand(windows.shape()).gather(3, where(best != best, last, first));
  return {best.reshape(result), index.reshape(result)};
}

template <class B>
Value<B> route_to_maxima(const TensorMeta& x, const Value<B>& grad, const Value<B>& indices) {
  return Value<B>::full(x, 0).flatten(2).scatter_add(2, indices.flatten(2), grad.flatten(2)).reshape(x.shape);
}

}  // namespace detail

namespace op {

/// `MaxPool` that also returns each maximum's flat index within its channel, like `return_indices=True`.
template <std::size_t Axes>
struct MaxPoolWithIndices {
  static constexpr std::string_view name = "max_pool_with_indices";
  static constexpr Gradient gradient = Gradient::rule;
  MaxPoolOptions<Axes> options;  ///< The window.

  std::array<TensorMeta, 2> infer(const TensorMeta& x) const {
    const TensorMeta y = detail::pooled(x, options, name);
    return {y, y.with(DType::i64)};
  }

  template <class B>
  Result<B, MaxPoolWithIndices> decompose(const Value<B>& x) const {
    return detail::max_over_taps(x, detail::taps_of(options.window(x.meta())), infer(x.meta())[0].shape);
  }
};

/// `F.max_pool1d` to `3d`, on `x` [N, C, ...].
template <std::size_t Axes>
struct MaxPool {
  static constexpr std::string_view name = "max_pool";
  static constexpr Gradient gradient = Gradient::decompose;
  MaxPoolOptions<Axes> options;  ///< The window.

  TensorMeta infer(const TensorMeta& x) const { return detail::pooled(x, options); }

  template <class B>
  Result<B, MaxPool> decompose(Primitive<B> x) const {
    return std::get<0>(apply<B>(MaxPoolWithIndices<Axes>{options}, std::move(x)));
  }
};

/// The gradient of a max pool's input: `grad` scattered to `indices` and summed. Only the shape of `x` is used.
template <std::size_t Axes>
struct MaxPoolWithIndicesBackward {
  static constexpr std::string_view name = "max_pool_with_indices_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  static constexpr std::size_t index_operand = 2;
  MaxPoolOptions<Axes> options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& grad, const TensorMeta& indices) const {
    return detail::infer_max_pool_backward(name, x, detail::pooled(x, options, name), grad, indices);
  }
  static IndexRange index_range(const TensorMeta& x) { return {name, "index", x.shape.from(2).numel()}; }

  template <class B>
  Result<B, MaxPoolWithIndicesBackward> decompose(const Value<B>& x, const Value<B>& grad,
                                                  const Value<B>& indices) const {
    return detail::route_to_maxima(x.meta(), grad, indices);
  }
};

/// `AdaptiveMaxPool` that also returns each maximum's flat index within its channel.
template <std::size_t Axes>
struct AdaptiveMaxPoolWithIndices {
  static constexpr std::string_view name = "adaptive_max_pool_with_indices";
  static constexpr Gradient gradient = Gradient::rule;
  AdaptivePoolOptions<Axes> options;  ///< The output's size.

  std::array<TensorMeta, 2> infer(const TensorMeta& x) const {
    const TensorMeta y = options.output(x, name);
    return {y, y.with(DType::i64)};
  }

  template <class B>
  Result<B, AdaptiveMaxPoolWithIndices> decompose(const Value<B>& x) const {
    const detail::Taps taps = detail::adaptive_taps(x.shape().from(2), options.output_size.dims());
    return detail::max_over_taps(x, taps, infer(x.meta())[0].shape);
  }
};

/// `F.adaptive_max_pool1d` to `3d`: `x` [N, C, ...] gives [N, C, output_size...].
template <std::size_t Axes>
struct AdaptiveMaxPool {
  static constexpr std::string_view name = "adaptive_max_pool";
  static constexpr Gradient gradient = Gradient::decompose;
  AdaptivePoolOptions<Axes> options;  ///< The output's size.

  TensorMeta infer(const TensorMeta& x) const { return options.output(x, name); }

  template <class B>
  Result<B, AdaptiveMaxPool> decompose(Primitive<B> x) const {
    return std::get<0>(apply<B>(AdaptiveMaxPoolWithIndices<Axes>{options}, std::move(x)));
  }
};

/// The gradient of an adaptive max pool's input. Only the shape of `x` is used.
template <std::size_t Axes>
struct AdaptiveMaxPoolBackward {
  static constexpr std::string_view name = "adaptive_max_pool_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  static constexpr std::size_t index_operand = 2;
  AdaptivePoolOptions<Axes> options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& grad, const TensorMeta& indices) const {
    return detail::infer_max_pool_backward(name, x, options.output(x, name), grad, indices);
  }
  static IndexRange index_range(const TensorMeta& x) { return {name, "index", x.shape.from(2).numel()}; }

  template <class B>
  Result<B, AdaptiveMaxPoolBackward> decompose(const Value<B>& x, const Value<B>& grad, const Value<B>& indices) const {
    return detail::route_to_maxima(x.meta(), grad, indices);
  }
};

/// `F.avg_pool1d` to `3d`, on `x` [N, C, ...].
template <std::size_t Axes>
struct AvgPool {
  static constexpr std::string_view name = "avg_pool";
  static constexpr std::string_view backward_name = "avg_pool_backward";
  static constexpr Gradient gradient = Gradient::rule;
  AvgPoolOptions<Axes> options;  ///< The window.

  TensorMeta infer(const TensorMeta& x) const { return detail::pooled(x, options); }
  detail::Taps taps(const Shape& x) const {
    return detail::average_taps(options.window({x}), options.count_include_pad);
  }

  template <class B>
  Result<B, AvgPool> decompose(const Value<B>& x) const {
    return detail::resample(x, taps(x.shape()));
  }
};

/// `F.adaptive_avg_pool1d` to `3d`: `x` [N, C, ...] gives [N, C, output_size...].
template <std::size_t Axes>
struct AdaptiveAvgPool {
  static constexpr std::string_view name = "adaptive_avg_pool";
  static constexpr std::string_view backward_name = "adaptive_avg_pool_backward";
  static constexpr Gradient gradient = Gradient::rule;
  AdaptivePoolOptions<Axes> options;  ///< The output's size.

  TensorMeta infer(const TensorMeta& x) const { return options.output(x, name); }
  detail::Taps taps(const Shape& x) const {
    return detail::adaptive_average_taps(x.from(2), options.output_size.dims());
  }

  template <class B>
  Result<B, AdaptiveAvgPool> decompose(const Value<B>& x) const {
    return detail::resample(x, taps(x.shape()));
  }
};

/// The gradient of the input of `AvgPool`.
template <std::size_t Axes>
using AvgPoolBackward = ResampleBackward<AvgPool<Axes>>;
/// The gradient of the input of `AdaptiveAvgPool`.
template <std::size_t Axes>
using AdaptiveAvgPoolBackward = ResampleBackward<AdaptiveAvgPool<Axes>>;

}  // namespace op
}  // namespace kiln
