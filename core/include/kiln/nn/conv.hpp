#pragma once

#include "kiln/nn/init.hpp"
#include "kiln/nn/layer_error.hpp"
#include "kiln/tensor/conv.hpp"

namespace kiln {

namespace detail {
Shape conv_weight_shape(bool transposed, std::int64_t in_channels, std::int64_t out_channels, std::int64_t groups,
                        const Dims& kernel);
}

namespace nn {

/// The options of `Conv1d`, `Conv2d` and `Conv3d`, under PyTorch's names.
template <std::size_t Axes>
struct ConvLayerOptions {
  static constexpr std::string_view type_name = "ConvLayerOptions";
  std::int64_t in_channels = 0;   ///< The channels of the input.
  std::int64_t out_channels = 0;  ///< The channels of the output.
  PerAxis<Axes> kernel_size;      ///< One size for all axes, or one for each.
  PerAxis<Axes> stride = 1;       ///< The step between windows.
  Padding<Axes> padding = 0;      ///< Zeros around the input: sizes, "valid" or "same".
  PerAxis<Axes> dilation = 1;     ///< The spacing between kernel elements.
  std::int64_t groups = 1;        ///< The number of channel groups, which must divide both channel counts.
  bool bias = true;               ///< Whether the layer has a bias.

  /// [out_channels, in_channels / groups, kernel...]. Throws if an option is invalid.
  Shape weight_shape() const {
    return detail::conv_weight_shape(false, in_channels, out_channels, groups, kernel_size.dims());
  }
  /// The op that the layer runs.
  op::Conv<Axes> op() const { return {{stride, padding, dilation, groups}}; }
};

/// The options of `ConvTranspose1d`, `ConvTranspose2d` and `ConvTranspose3d`, under PyTorch's names.
template <std::size_t Axes>
struct ConvTransposeLayerOptions {
  static constexpr std::string_view type_name = "ConvTransposeLayerOptions";
  std::int64_t in_channels = 0;      ///< The channels of the input.
  std::int64_t out_channels = 0;     ///< The channels of the output.
  PerAxis<Axes> kernel_size;         ///< One size for all axes, or one for each.
  PerAxis<Axes> stride = 1;          ///< The upsampling factor.
  Padding<Axes> padding = 0;         ///< What is cropped from each side of the output.
  PerAxis<Axes> output_padding = 0;  ///< Extra size at the end of each output axis.
  PerAxis<Axes> dilation = 1;        ///< The spacing between kernel elements.
  std::int64_t groups = 1;           ///< The number of channel groups, which must divide both channel counts.
  bool bias = true;                  ///< Whether the layer has a bias.

  /// [in_channels, out_channels / groups, kernel...]. Throws if an option is invalid.
  Shape weight_shape() const {
    return detail::conv_weight_shape(true, in_channels, out_channels, groups, kernel_size.dims());
  }
  /// The op that the layer runs.
  op::ConvTranspose<Axes> op() const { return {{stride, padding, output_padding, dilation, groups}}; }
};

}  // namespace nn

namespace detail {

template <class B, std::size_t Axes, bool Transposed>
struct ConvFields {
  static constexpr std::string_view layer_name = Transposed ? "ConvTranspose" : "Conv";
  static constexpr std::size_t axes = Axes;
  std::conditional_t<Transposed, nn::ConvTransposeLayerOptions<Axes>, nn::ConvLayerOptions<Axes>> options;
  nn::Parameter<B, Axes + 2> weight{default_values<B, Axes + 2>(options.weight_shape(), options.weight_shape()),
                                    nn::Usage::conv_weight};
  std::optional<nn::Parameter<B, 1>> bias = default_bias<B>(options.bias, options.out_channels, options.weight_shape());

  template <std::size_t Rank>
  Tensor<B, Rank> forward(Tensor<B, Rank> x) const {
    assert_spatial<Axes, Rank>();
    return in_layer(*this, [&] {
      return call<Tensor<B, Rank>>(options.op(), std::move(x), weight.get(), OptionalTensor<B, 1>(bias));
    });
  }
};

}  // namespace detail

namespace nn {

/// A convolution over `Axes` spatial axes, made from `ConvLayerOptions`, or from `ConvTransposeLayerOptions` if
/// `Transposed`. Its parameters are `weight`, of `options.weight_shape()`, and the optional `bias` [out_channels].
/// `forward` maps [N, in_channels, ...] to [N, out_channels, ...].
template <class B, std::size_t Axes, bool Transposed = false>
using Conv = detail::Constructed<detail::ConvFields<B, Axes, Transposed>>;

/// `torch.nn.Conv1d`, made from `ConvLayerOptions<1>`. It has `weight` [out, in / groups, kL] and an optional `bias`
/// [out]. `forward` maps [N, in, L] to [N, out, L_out].
template <class B>
using Conv1d = Conv<B, 1>;
/// `torch.nn.Conv2d`, made from `ConvLayerOptions<2>`. It has `weight` [out, in / groups, kH, kW] and an optional
/// `bias` [out]. `forward` maps [N, in, H, W] to [N, out, H_out, W_out].
template <class B>
using Conv2d = Conv<B, 2>;
/// `torch.nn.Conv3d`, made from `ConvLayerOptions<3>`. It has `weight` [out, in / groups, kD, kH, kW] and an optional
/// `bias` [out]. `forward` maps [N, in, D, H, W] to [N, out, D_out, H_out, W_out].
template <class B>
using Conv3d = Conv<B, 3>;
/// `torch.nn.ConvTranspose1d`, made from `ConvTransposeLayerOptions<1>`. It has `weight` [in, out / groups, kL] and an
/// optional `bias` [out]. `forward` maps [N, in, L] to [N, out, L_out].
template <class B>
using ConvTranspose1d = Conv<B, 1, true>;
/// `torch.nn.ConvTranspose2d`, made from `ConvTransposeLayerOptions<2>`. It has `weight` [in, out / groups, kH, kW] and
/// an optional `bias` [out]. `forward` maps [N, in, H, W] to [N, out, H_out, W_out].
template <class B>
using ConvTranspose2d = Conv<B, 2, true>;
/// `torch.nn.ConvTranspose3d`, made from `ConvTransposeLayerOptions<3>`. It has `weight` [in, out / groups, kD, kH, kW]
/// and an optional `bias` [out]. `forward` maps [N, in, D, H, W] to [N, out, D_out, H_out, W_out].
template <class B>
using ConvTranspose3d = Conv<B, 3, true>;

}  // namespace nn
}  // namespace kiln
