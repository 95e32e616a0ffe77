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

template <std::size_t Axes>
struct ConvLayerOptions {
  static constexpr std::string_view type_name = "ConvLayerOptions";
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  PerAxis<Axes> kernel_size;
  PerAxis<Axes> stride = 1;
  Padding<Axes> padding = 0;
  PerAxis<Axes> dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;

  Shape weight_shape() const {
    return detail::conv_weight_shape(false, in_channels, out_channels, groups, kernel_size.dims());
  }
  op::Conv<Axes> op() const { return {{stride, padding, dilation, groups}}; }
};

template <std::size_t Axes>
struct ConvTransposeLayerOptions {
  static constexpr std::string_view type_name = "ConvTransposeLayerOptions";
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  PerAxis<Axes> kernel_size;
  PerAxis<Axes> stride = 1;
  Padding<Axes> padding = 0;
  PerAxis<Axes> output_padding = 0;
  PerAxis<Axes> dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;

  Shape weight_shape() const {
    return detail::conv_weight_shape(true, in_channels, out_channels, groups, kernel_size.dims());
  }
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

template <class B, std::size_t Axes, bool Transposed = false>
using Conv = detail::Constructed<detail::ConvFields<B, Axes, Transposed>>;

template <class B>
using Conv1d = Conv<B, 1>;
template <class B>
using Conv2d = Conv<B, 2>;
template <class B>
using Conv3d = Conv<B, 3>;
template <class B>
using ConvTranspose1d = Conv<B, 1, true>;
template <class B>
using ConvTranspose2d = Conv<B, 2, true>;
template <class B>
using ConvTranspose3d = Conv<B, 3, true>;

template <class B, std::size_t Axes, bool Transposed>
using ConvFields [[deprecated("internal; use the layer itself")]] = detail::ConvFields<B, Axes, Transposed>;

}  // namespace nn
}  // namespace kiln
