#pragma once

#include "kiln/ops/conv.hpp"
#include "kiln/tensor/tensor.hpp"

namespace kiln {

namespace detail {

template <std::size_t Axes, std::size_t... Rank>
constexpr void assert_spatial() {
  static_assert(((Rank == Axes + 2) && ...),
                "wrong rank: a 1d op takes [N, C, L], a 2d op [N, C, H, W] and a 3d op [N, C, D, H, W]");
}

template <std::size_t Axes, template <std::size_t> class O>
struct ConvFunction {
  using Options = decltype(O<Axes>::options);

  template <class B, std::size_t Rank, std::size_t WeightRank>
  Tensor<B, Rank> operator()(Tensor<B, Rank> x, Tensor<B, WeightRank> weight, const Options& options = {}) const {
    return (*this)(std::move(x), std::move(weight), std::nullopt, options);
  }

  template <class B, std::size_t Rank, std::size_t WeightRank>
  Tensor<B, Rank> operator()(Tensor<B, Rank> x, Tensor<B, WeightRank> weight, OptionalTensor<B, 1> bias,
                             const Options& options = {}) const {
    assert_spatial<Axes, Rank, WeightRank>();
    return call<Tensor<B, Rank>>(O<Axes>{options}, std::move(x), std::move(weight), std::move(bias));
  }
};

}  // namespace detail

/// `F.conv1d`: `conv1d(x, weight, bias, options)` with `ConvOptions<1>`; the last two are optional. Takes `x` [N, C,
/// L], `weight` [O, C / groups, kL] and `bias` [O], and gives [N, O, L_out].
inline constexpr detail::ConvFunction<1, op::Conv> conv1d{};
/// `F.conv2d`: `conv2d(x, weight, bias, options)` with `ConvOptions<2>`; the last two are optional. Takes `x` [N, C, H,
/// W], `weight` [O, C / groups, kH, kW] and `bias` [O], and gives [N, O, H_out, W_out].
inline constexpr detail::ConvFunction<2, op::Conv> conv2d{};
/// `F.conv3d`: `conv3d(x, weight, bias, options)` with `ConvOptions<3>`; the last two are optional. Takes `x` [N, C, D,
/// H, W], `weight` [O, C / groups, kD, kH, kW] and `bias` [O], and gives [N, O, D_out, H_out, W_out].
inline constexpr detail::ConvFunction<3, op::Conv> conv3d{};

/// `F.conv_transpose1d`, called like `conv1d` with `ConvTransposeOptions<1>`. Takes `x` [N, C, L], `weight` [C, O /
/// groups, kL] and `bias` [O], and gives [N, O, L_out].
inline constexpr detail::ConvFunction<1, op::ConvTranspose> conv_transpose1d{};
/// `F.conv_transpose2d`, called like `conv2d` with `ConvTransposeOptions<2>`. Takes `x` [N, C, H, W], `weight` [C, O /
/// groups, kH, kW] and `bias` [O], and gives [N, O, H_out, W_out].
inline constexpr detail::ConvFunction<2, op::ConvTranspose> conv_transpose2d{};
/// `F.conv_transpose3d`, called like `conv3d` with `ConvTransposeOptions<3>`. Takes `x` [N, C, D, H, W], `weight` [C, O
/// / groups, kD, kH, kW] and `bias` [O], and gives [N, O, D_out, H_out, W_out].
inline constexpr detail::ConvFunction<3, op::ConvTranspose> conv_transpose3d{};

/// `aten.convolution_backward`: a conv's saved operands and options. Calling it with the output's gradient gives the
/// gradients of the input and the weight, without `Autodiff`.
template <class B, std::size_t Axes>
struct ConvBackward {
  using Operand = Tensor<B, Axes + 2>;  ///< The type of the input, the weight and their gradients.

  Operand input;               ///< The forward input, [N, C, ...].
  Operand weight;              ///< The forward weight, [O, C / groups, kernel...].
  PerAxis<Axes> stride = 1;    ///< The forward stride.
  Padding<Axes> padding = 0;   ///< The forward padding.
  PerAxis<Axes> dilation = 1;  ///< The forward dilation.
  std::int64_t groups = 1;     ///< The forward number of groups.

  /// The result of a call.
  struct Gradients {
    Operand input;   ///< The gradient of the input, in its shape.
    Operand weight;  ///< The gradient of the weight, in its shape.
  };

  /// Both gradients, from the output's gradient `grad` [N, O, ...].
  Gradients operator()(const Operand& grad) const { return {input_gradient(grad), weight_gradient(grad)}; }

  /// `torch.nn.grad.conv2d_input`, for any rank: the input's gradient alone.
  Operand input_gradient(Operand grad) const {
    return call<Operand>(op::ConvBackwardInput<Axes>{options()}, input, weight, std::move(grad));
  }
  /// `torch.nn.grad.conv2d_weight`, for any rank: the weight's gradient alone.
  Operand weight_gradient(Operand grad) const {
    return call<Operand>(op::ConvBackwardWeight<Axes>{options()}, input, weight, std::move(grad));
  }
  /// The bias's gradient [O]: `grad` summed over all axes but the channels.
  static Tensor<B, 1> bias_gradient(const Operand& grad) {
    return Tensor<B, 1>(Value<B>(grad.primitive()).sum_per_channel());
  }

  /// The stride, padding, dilation and groups as one struct.
  ConvOptions<Axes> options() const { return {stride, padding, dilation, groups}; }

  /// The operands' shapes and the options, as text.
  friend std::string to_string(const ConvBackward& saved) {
    const std::string settings = detail::call_text("", to_json(saved.options()));
    return detail::text("Conv{}dBackward(input={}, weight={}, {}", Axes, saved.input.meta(), saved.weight.meta(),
                        std::string_view(settings).substr(1));
  }
};

/// The backward pass of `conv1d`.
template <class B>
using Conv1dBackward = ConvBackward<B, 1>;
/// The backward pass of `conv2d`.
template <class B>
using Conv2dBackward = ConvBackward<B, 2>;
/// The backward pass of `conv3d`.
template <class B>
using Conv3dBackward = ConvBackward<B, 3>;

}  // namespace kiln

template <class B, std::size_t Axes>
struct fmt::formatter<kiln::ConvBackward<B, Axes>> : kiln::detail::TextFormatter {};
