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

/// `conv2d(x, weight, options)` or `conv2d(x, weight, bias, options)`, with `ConvOptions<2>`.
inline constexpr detail::ConvFunction<1, op::Conv> conv1d{};
inline constexpr detail::ConvFunction<2, op::Conv> conv2d{};
inline constexpr detail::ConvFunction<3, op::Conv> conv3d{};

/// The same calls with `ConvTransposeOptions`.
inline constexpr detail::ConvFunction<1, op::ConvTranspose> conv_transpose1d{};
inline constexpr detail::ConvFunction<2, op::ConvTranspose> conv_transpose2d{};
inline constexpr detail::ConvFunction<3, op::ConvTranspose> conv_transpose3d{};

/// What a conv keeps for its backward pass. Called with the output's gradient, it gives the input's and the weight's.
template <class B, std::size_t Axes>
struct ConvBackward {
  using Operand = Tensor<B, Axes + 2>;

  Operand input;
  Operand weight;
  PerAxis<Axes> stride = 1;
  Padding<Axes> padding = 0;
  PerAxis<Axes> dilation = 1;
  std::int64_t groups = 1;

  struct Gradients {
    Operand input;
    Operand weight;
  };

  Gradients operator()(const Operand& grad) const { return {input_gradient(grad), weight_gradient(grad)}; }

  Operand input_gradient(Operand grad) const {
    return call<Operand>(op::ConvBackwardInput<Axes>{options()}, input, weight, std::move(grad));
  }
  Operand weight_gradient(Operand grad) const {
    return call<Operand>(op::ConvBackwardWeight<Axes>{options()}, input, weight, std::move(grad));
  }
  static Tensor<B, 1> bias_gradient(const Operand& grad) {
    return Tensor<B, 1>(Value<B>(grad.primitive()).sum_per_channel());
  }

  ConvOptions<Axes> options() const { return {stride, padding, dilation, groups}; }

  friend std::string to_string(const ConvBackward& saved) {
    const std::string settings = detail::call_text("", to_json(saved.options()));
    return detail::text("Conv{}dBackward(input={}, weight={}, {}", Axes, saved.input.meta(), saved.weight.meta(),
                        std::string_view(settings).substr(1));
  }
};

template <class B>
using Conv1dBackward = ConvBackward<B, 1>;
template <class B>
using Conv2dBackward = ConvBackward<B, 2>;
template <class B>
using Conv3dBackward = ConvBackward<B, 3>;

}  // namespace kiln

template <class B, std::size_t Axes>
struct fmt::formatter<kiln::ConvBackward<B, Axes>> : kiln::detail::TextFormatter {};
