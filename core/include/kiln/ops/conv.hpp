#pragma once

#include "kiln/ops/value.hpp"
#include "kiln/ops/window.hpp"

namespace kiln {

/// The options of `conv1d`, `conv2d` and `conv3d`, as in `F.conv2d`.
template <std::size_t Axes>
struct ConvOptions {
  static constexpr std::string_view type_name = "ConvOptions";
  PerAxis<Axes> stride = 1;    ///< The step between windows.
  Padding<Axes> padding = 0;   ///< The zeros added around the input.
  PerAxis<Axes> dilation = 1;  ///< The spacing between kernel elements.
  std::int64_t groups = 1;     ///< The number of independent groups of channels.
};

/// The options of a transposed conv, as in `F.conv_transpose2d`.
template <std::size_t Axes>
struct ConvTransposeOptions {
  static constexpr std::string_view type_name = "ConvTransposeOptions";
  PerAxis<Axes> stride = 1;          ///< The step in the output for each input element.
  Padding<Axes> padding = 0;         ///< How much is cropped from the output's sides.
  PerAxis<Axes> output_padding = 0;  ///< How much is added to the output's end.
  PerAxis<Axes> dilation = 1;        ///< The spacing between kernel elements.
  std::int64_t groups = 1;           ///< The number of independent groups of channels.
};

/// All the sizes of one conv. The forward op and both backward ops share them.
struct ConvGeometry {
  std::int64_t batch = 0;         ///< N.
  std::int64_t in_channels = 0;   ///< C, over all groups.
  std::int64_t out_channels = 0;  ///< K, over all groups.
  std::int64_t groups = 1;        ///< The number of groups of channels.
  Window window;                  ///< The spatial axes.

  /// The input's shape, [N, C, ...].
  Shape input() const { return Shape{batch, in_channels} + window.each(&WindowAxis::input); }
  /// The weight's shape, [K, C / groups, ...].
  Shape weight() const { return Shape{out_channels, in_channels / groups} + window.each(&WindowAxis::kernel); }
  /// The output's shape, [N, K, ...].
  Shape output() const { return Shape{batch, out_channels} + window.output(); }
  bool operator==(const ConvGeometry&) const = default;
};

/// Checks `x` and `weight`, and works out the conv's sizes. Errors name `op`.
template <std::size_t Axes>
ConvGeometry conv_geometry(const ConvOptions<Axes>& options, const TensorMeta& x, const TensorMeta& weight,
                           std::string_view op = "conv");

namespace detail {

/// A conv as im2col (`F.unfold`) and a matrix product.
template <class B>
class UnfoldedConv {
 public:
  template <std::size_t Axes>
  UnfoldedConv(const ConvOptions<Axes>& options, const TensorMeta& x, const TensorMeta& weight)
      : batch_(x.shape.sym_size(0)),
        conv_(conv_geometry(options, x.with(x.shape.with(0, 1)), weight)),
        taps_(Value<B>::from(plane_taps(taps_of(conv_.window)).permute({1, 0}), x.device)) {}

  Value<B> forward(const Value<B>& x, const Value<B>& weight) const {
    return matmul(grouped_weight(weight), unfold(x)).reshape(conv_.output().with(0, batch_));
  }

  Value<B> input_gradient(const Value<B>& weight, const Value<B>& grad) const {
    const Shape planes{batch_, conv_.in_channels};
    const std::int64_t cells = conv_.input().from(2).numel();
    const Value<B> parts = matmul(grouped_weight(weight).transpose(1, 2), grouped_output(grad));
    return Value<B>::full(grad.meta().with(planes + Shape{cells + 1}), 0)
        .index_add(2, taps_, parts.reshape(planes + taps_.shape()))
        .slice(2, 0, cells)
        .reshape(conv_.input().with(0, batch_));
  }

  Value<B> weight_gradient(const Value<B>& x, const Value<B>& grad) const {
    return matmul(grouped_output(grad), unfold(x).transpose(2, 3)).sum({0}).reshape(conv_.weight());
  }

 private:
  std::int64_t fan_in() const { return conv_.weight().from(1).numel(); }

  Value<B> unfold(const Value<B>& x) const {
    return x.flatten(2).append(2, 0).index_select(2, taps_).reshape({batch_, conv_.groups, fan_in(), taps_.size(1)});
  }
  Value<B> grouped_weight(const Value<B>& weight) const {
    return weight.reshape({conv_.groups, conv_.out_channels / conv_.groups, fan_in()});
  }
  Value<B> grouped_output(const Value<B>& y) const {
    return y.reshape({batch_, conv_.groups, conv_.out_channels / conv_.groups, taps_.size(1)});
  }

  /// It may be open, so the geometry is that of one sample.
  SymInt batch_;
  ConvGeometry conv_;
  Value<B> taps_;
};

}  // namespace detail

namespace op {

/// `F.conv1d` to `F.conv3d`: `x` [N, C, ...], `weight` [K, C / groups, ...] and `bias` [K] give [N, K, ...].
template <std::size_t Axes>
struct Conv {
  static constexpr std::string_view name = "conv";
  static constexpr Gradient gradient = Gradient::rule;
  ConvOptions<Axes> options;  ///< Stride, padding, dilation and groups.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& weight, const OptionalMeta& bias) const;

  template <class B>
  Result<B, Conv> decompose(const Value<B>& x, const Value<B>& weight, const std::optional<Value<B>>& bias) const {
    const Value<B> y = detail::UnfoldedConv<B>(options, x.meta(), weight.meta()).forward(x, weight);
    return bias ? y + bias->per_channel(y.rank()) : y;
  }
};

/// The gradient of a conv's input. Only the shape of `x` is used.
template <std::size_t Axes>
struct ConvBackwardInput {
  static constexpr std::string_view name = "conv_backward_input";
  static constexpr Gradient gradient = Gradient::rule;
  ConvOptions<Axes> options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& grad) const;

  template <class B>
  Result<B, ConvBackwardInput> decompose(const Value<B>& x, const Value<B>& weight, const Value<B>& grad) const {
    return detail::UnfoldedConv<B>(options, x.meta(), weight.meta()).input_gradient(weight, grad);
  }
};

/// The gradient of a conv's weight. Only the shape of `weight` is used.
template <std::size_t Axes>
struct ConvBackwardWeight {
  static constexpr std::string_view name = "conv_backward_weight";
  static constexpr Gradient gradient = Gradient::rule;
  ConvOptions<Axes> options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& grad) const;

  template <class B>
  Result<B, ConvBackwardWeight> decompose(const Value<B>& x, const Value<B>& weight, const Value<B>& grad) const {
    return detail::UnfoldedConv<B>(options, x.meta(), weight.meta()).weight_gradient(x, grad);
  }
};

/// `F.conv_transpose1d` to `3d`: `x` [N, C, ...], `weight` [C, K / groups, ...] and `bias` [K] give [N, K, ...]. It
/// equals a conv's input gradient, and runs on that kernel.
template <std::size_t Axes>
struct ConvTranspose {
  static constexpr std::string_view name = "conv_transpose";
  static constexpr Gradient gradient = Gradient::decompose;
  ConvTransposeOptions<Axes> options;  ///< Stride, paddings, dilation and groups.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& weight, const OptionalMeta& bias) const;

  template <class B>
  Result<B, ConvTranspose> decompose(const Value<B>& x, const Value<B>& weight,
                                     const std::optional<Value<B>>& bias) const {
    const TensorMeta result = infer(x.meta(), weight.meta(), {});
    ConvOptions<Axes> conv{options.stride, options.padding, options.dilation, options.groups};
    // With `output_padding >= stride`, the matching conv would have one window too many. So such an axis is computed
    // without any padding, then extended with zeros and cropped.
    Shape uncut = result.shape;
    for (std::size_t i = 0; i < Axes; ++i) {
      if (options.output_padding[i] < options.stride[i]) continue;
      const auto [before, after] = std::exchange(conv.padding.sides[i], 0);
      uncut = uncut.with(i + 2, uncut.dims().sym(i + 2) + before + after - options.output_padding[i]);
    }
    Value<B> y = apply<B>(ConvBackwardInput<Axes>{conv}, Value<B>::stand_in(result.with(uncut)), weight, x);
    for (std::size_t i = 0; i < Axes; ++i) {
      if (options.output_padding[i] < options.stride[i]) continue;
      const auto dim = static_cast<std::int64_t>(i + 2);
      const Value<B> zeros = Value<B>::full(result.with(y.shape().with(i + 2, options.output_padding[i])), 0);
      const std::int64_t start = options.padding.sides[i].before;
      y = Value<B>(apply<B>(Concat{dim}, std::vector<Primitive<B>>{y, zeros}))
              .slice(dim, start, start + result.shape.sym_size(dim));
    }
    return bias ? std::move(y) + bias->per_channel(Axes + 2) : y;
  }
};

/// The identity, with a hint that the tensor is a conv weight, so that a backend can pick its memory layout once.
struct ConvWeightLayout {
  static constexpr std::string_view name = "conv_weight_layout";
  static constexpr Gradient gradient = Gradient::decompose;

  static TensorMeta infer(const TensorMeta& weight) { return weight; }

  template <class B>
  Result<B, ConvWeightLayout> decompose(Primitive<B> weight) const {
    return weight;
  }
};

}  // namespace op
}  // namespace kiln
