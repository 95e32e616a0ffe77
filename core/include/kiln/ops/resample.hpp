#pragma once

#include "kiln/ops/value.hpp"
#include "kiln/ops/window.hpp"

/// Ops whose output elements are weighted sums of input elements, one axis at a time. Each op lists those indices and
/// weights as its `taps`, from which its decomposition, its backward op and its gradient rule follow.
namespace kiln {

/// `nearest` reads index floor(i * input / output). `linear` is PyTorch's "linear", "bilinear" or "trilinear", and
/// `cubic` its "bicubic".
enum class InterpolateMode : std::uint8_t { nearest, linear, cubic };
constexpr auto names_of(InterpolateMode) { return names("nearest", "linear", "cubic"); }

/// What fills the padding, as in `F.pad`.
enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };
constexpr auto names_of(PadMode) { return names("constant", "reflect", "replicate", "circular"); }

/// The options of `F.interpolate`. Give either `size` or `scale_factor`.
template <std::size_t Axes>
struct InterpolateOptions {
  static constexpr std::string_view type_name = "InterpolateOptions";
  PerAxis<Axes> size = 0;                           ///< The output's spatial sizes.
  PerAxis<Axes> scale_factor = 0;                   ///< An integer factor on the input's spatial sizes.
  InterpolateMode mode = InterpolateMode::nearest;  ///< Nearest, linear or cubic.
  bool align_corners = false;                       ///< Whether the corner pixels' centres coincide. Not for `nearest`.
};

/// The options of padding. Unlike in `F.pad`, the axes are listed first to last.
template <std::size_t Axes>
struct PadOptions {
  static constexpr std::string_view type_name = "PadOptions";
  Padding<Axes> padding = 0;         ///< For the last `Axes` axes. A negative amount crops.
  PadMode mode = PadMode::constant;  ///< What fills the padding.
  Scalar value = 0;                  ///< The fill value. Only for `constant`.
};

namespace detail {

/// The taps of one axis. `step` is the distance between two outputs in cells of the input, which is input / output
/// unless a scale factor gives another.
AxisTaps interpolation_taps(std::int64_t input, std::int64_t output, double step, InterpolateMode mode,
                            bool align_corners);

/// The cubic of Keys with PyTorch's coefficient: the weights of the four cells around a place that is `t` past the
/// second.
template <class T>
std::array<T, 4> cubic_weights(const T& t) {
  constexpr double a = -0.75;
  const auto inner = [](const T& d) -> T { return (d * (a + 2) - (a + 3)) * d * d + 1; };
  const auto outer = [](const T& d) -> T { return (((d - 5) * d + 8) * d - 4) * a; };
  return {outer(t + 1), inner(t), inner(1 - t), outer(2 - t)};
}

/// One axis of taps as arrays that broadcast over `trailing` later axes.
struct TapTables {
  TapTables(const AxisTaps& taps, std::size_t trailing);

  /// Input indices, [output, width], or [output] without weights. A tap in the padding has the axis's size as index.
  TensorData cells;
  std::optional<TensorData> weights;
};

template <class B>
Value<B> resample(Value<B> x, const Taps& taps, Scalar outside = 0) {
  for (std::size_t i = 0; i < taps.size(); ++i) {
    const std::size_t axis = x.rank() - taps.size() + i;
    const auto dim = static_cast<std::int64_t>(axis);
    const TapTables tables(taps[i], taps.size() - i - 1);
    x = x.append(axis, outside).index_select(dim, Value<B>::from(tables.cells, x.device()));
    if (tables.weights) x = (x * Value<B>::from(tables.weights->cast(x.dtype()), x.device())).sum({dim + 1});
  }
  return x;
}

template <class B>
Value<B> resample_backward(Value<B> grad, const Taps& taps) {
  for (std::size_t i = 0; i < taps.size(); ++i) {
    const std::size_t axis = grad.rank() - taps.size() + i;
    const auto dim = static_cast<std::int64_t>(axis);
    const TapTables tables(taps[i], taps.size() - i - 1);
    const TensorMeta sums = grad.meta().with(grad.shape().with(axis, taps[i].input + 1));
    if (tables.weights) grad = grad.unsqueeze(dim + 1) * Value<B>::from(tables.weights->cast(sums.dtype), sums.device);
    const Value<B> cells = Value<B>::from(tables.cells, sums.device);
    grad = Value<B>::full(sums, 0).index_add(dim, cells, grad).slice(dim, 0, taps[i].input);
  }
  return grad;
}

TensorMeta infer_backward(std::string_view op, const TensorMeta& x, const TensorMeta& y, const TensorMeta& grad);

}  // namespace detail

namespace op {

/// An op that is described by its `taps`: an average pool, interpolation or padding.
template <class O>
concept Resampling = requires(const O& op, const Shape& x) {
  { op.taps(x) } -> std::same_as<detail::Taps>;
  O::backward_name;
};

/// The gradient of the input of `Forward`. Only the shape of `x` is used.
template <Resampling Forward>
struct ResampleBackward {
  static constexpr std::string_view name = Forward::backward_name;
  static constexpr Gradient gradient = Gradient::rule;
  decltype(Forward::options) options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& grad) const {
    return detail::infer_backward(name, x, Forward{options}.infer(x), grad);
  }

  template <class B>
  Result<B, ResampleBackward> decompose(const Value<B>& x, const Value<B>& grad) const {
    return detail::resample_backward(grad, Forward{options}.taps(x.shape()));
  }
};

/// `F.interpolate`: resizes the spatial axes of `x` [N, C, ...].
template <std::size_t Axes>
struct Interpolate {
  static constexpr std::string_view name = "interpolate";
  static constexpr std::string_view backward_name = "interpolate_backward";
  static constexpr Gradient gradient = Gradient::rule;
  InterpolateOptions<Axes> options;  ///< The output's size, and the mode.

  TensorMeta infer(const TensorMeta& x) const;
  detail::Taps taps(const Shape& x) const;

  template <class B>
  Result<B, Interpolate> decompose(const Value<B>& x) const {
    return detail::resample(x, taps(x.shape()));
  }
};

/// `F.pad`: pads or crops the last `Axes` axes.
template <std::size_t Axes>
struct Pad {
  static constexpr std::string_view name = "pad";
  static constexpr std::string_view backward_name = "pad_backward";
  static constexpr Gradient gradient = Gradient::rule;
  PadOptions<Axes> options;  ///< The amounts, and the mode.

  TensorMeta infer(const TensorMeta& x) const;
  detail::Taps taps(const Shape& x) const;

  template <class B>
  Result<B, Pad> decompose(const Value<B>& x) const {
    return detail::resample(x, taps(x.shape()), options.value);
  }
};

/// The gradient of the input of `Interpolate`.
template <std::size_t Axes>
using InterpolateBackward = ResampleBackward<Interpolate<Axes>>;
/// The gradient of the input of `Pad`.
template <std::size_t Axes>
using PadBackward = ResampleBackward<Pad<Axes>>;

}  // namespace op
}  // namespace kiln
