#pragma once

#include "kiln/nn/parameter.hpp"
#include "kiln/tensor/activation.hpp"
#include "kiln/tensor/view.hpp"

/// Functions as layers, for `Sequential`.
namespace kiln::nn {

/// `torch.nn.ReLU`: `relu` as a layer.
struct ReLU {
  static constexpr std::string_view layer_name = "ReLU";
  /// Applies `relu` to each element.
  static auto forward(AnyTensor auto x) { return relu(std::move(x)); }
};

/// `torch.nn.LeakyReLU`: `leaky_relu` as a layer.
struct LeakyReLU {
  static constexpr std::string_view layer_name = "LeakyReLU";
  double negative_slope = 0.01;  ///< The slope below 0.
  /// Applies `leaky_relu` to each element.
  auto forward(AnyTensor auto x) const { return leaky_relu(std::move(x), negative_slope); }
};

/// `torch.nn.ELU`: `elu` as a layer.
struct ELU {
  static constexpr std::string_view layer_name = "ELU";
  double alpha = 1;  ///< The scale of the negative part.
  /// Applies `elu` to each element.
  auto forward(AnyTensor auto x) const { return elu(std::move(x), alpha); }
};

/// `torch.nn.GELU`: `gelu` as a layer.
struct GELU {
  static constexpr std::string_view layer_name = "GELU";
  /// Applies `gelu` to each element.
  static auto forward(AnyTensor auto x) { return gelu(std::move(x)); }
};

/// `torch.nn.SiLU`: `silu` as a layer.
struct SiLU {
  static constexpr std::string_view layer_name = "SiLU";
  /// Applies `silu` to each element.
  static auto forward(AnyTensor auto x) { return silu(std::move(x)); }
};

/// `torch.nn.Softplus`: `softplus` as a layer.
struct Softplus {
  static constexpr std::string_view layer_name = "Softplus";
  /// Applies `softplus` to each element.
  static auto forward(AnyTensor auto x) { return softplus(std::move(x)); }
};

/// `torch.nn.GELU(approximate="tanh")`: `gelu_tanh` as a layer.
struct GELUTanh {
  static constexpr std::string_view layer_name = "GELUTanh";
  /// Applies `gelu_tanh` to each element.
  static auto forward(AnyTensor auto x) { return gelu_tanh(std::move(x)); }
};

/// `torch.nn.ReLU6`: `relu6` as a layer.
struct ReLU6 {
  static constexpr std::string_view layer_name = "ReLU6";
  /// Applies `relu6` to each element.
  static auto forward(AnyTensor auto x) { return relu6(std::move(x)); }
};

/// `torch.nn.Hardsigmoid`: `hardsigmoid` as a layer.
struct Hardsigmoid {
  static constexpr std::string_view layer_name = "Hardsigmoid";
  /// Applies `hardsigmoid` to each element.
  static auto forward(AnyTensor auto x) { return hardsigmoid(std::move(x)); }
};

/// `torch.nn.Hardswish`: `hardswish` as a layer.
struct Hardswish {
  static constexpr std::string_view layer_name = "Hardswish";
  /// Applies `hardswish` to each element.
  static auto forward(AnyTensor auto x) { return hardswish(std::move(x)); }
};

/// `torch.nn.Mish`: `mish` as a layer.
struct Mish {
  static constexpr std::string_view layer_name = "Mish";
  /// Applies `mish` to each element.
  static auto forward(AnyTensor auto x) { return mish(std::move(x)); }
};

/// `torch.nn.SELU`: `selu` as a layer.
struct SELU {
  static constexpr std::string_view layer_name = "SELU";
  /// Applies `selu` to each element.
  static auto forward(AnyTensor auto x) { return selu(std::move(x)); }
};

/// `torch.nn.Identity`: returns its input.
struct Identity {
  static constexpr std::string_view layer_name = "Identity";
  /// Returns `x`.
  static auto forward(AnyTensor auto x) { return x; }
};

/// `torch.nn.Tanh`: `tanh` as a layer.
struct Tanh {
  static constexpr std::string_view layer_name = "Tanh";
  /// Applies `tanh` to each element.
  static auto forward(AnyTensor auto x) { return tanh(std::move(x)); }
};

/// `torch.nn.Sigmoid`: `sigmoid` as a layer.
struct Sigmoid {
  static constexpr std::string_view layer_name = "Sigmoid";
  /// Applies `sigmoid` to each element.
  static auto forward(AnyTensor auto x) { return sigmoid(std::move(x)); }
};

/// `torch.nn.Softmax`: `softmax` as a layer.
struct Softmax {
  static constexpr std::string_view layer_name = "Softmax";
  std::int64_t dim = 1;  ///< The axis to normalise over.
  /// Applies `softmax` along `dim`, keeping the shape.
  auto forward(AnyTensor auto x) const { return softmax(std::move(x), dim); }
};

/// `torch.nn.LogSoftmax`: `log_softmax` as a layer.
struct LogSoftmax {
  static constexpr std::string_view layer_name = "LogSoftmax";
  std::int64_t dim = 1;  ///< The axis to normalise over.
  /// Applies `log_softmax` along `dim`, keeping the shape.
  auto forward(AnyTensor auto x) const { return log_softmax(std::move(x), dim); }
};

/// `torch.nn.Flatten`: merges all axes but the batch axis.
struct Flatten {
  static constexpr std::string_view layer_name = "Flatten";
  /// Maps [N, ...] to [N, features].
  static auto forward(AnyTensor auto x) { return flatten(std::move(x)); }
};

/// `torch.nn.Dropout`, or `Dropout2d` with `by_channel`.
template <class B>
struct Dropout {
  static constexpr std::string_view layer_name = "Dropout";
  DropoutOptions options = {};  ///< The probability, and whether whole channels are dropped.
  Mode<B> mode = {};            ///< Training or evaluation.

  /// Applies `dropout` in training mode, and returns `x` in evaluation mode.
  template <std::size_t Rank>
  Tensor<B, Rank> forward(Tensor<B, Rank> x) const {
    return mode.training && options.p != 0 ? dropout(std::move(x), options) : std::move(x);
  }
};

}  // namespace kiln::nn
