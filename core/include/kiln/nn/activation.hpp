#pragma once

#include "kiln/nn/parameter.hpp"
#include "kiln/tensor/activation.hpp"
#include "kiln/tensor/view.hpp"

/// Functions as layers, for `Sequential`.
namespace kiln::nn {

struct ReLU {
  static constexpr std::string_view layer_name = "ReLU";
  static auto forward(AnyTensor auto x) { return relu(std::move(x)); }
};

struct LeakyReLU {
  static constexpr std::string_view layer_name = "LeakyReLU";
  double negative_slope = 0.01;
  auto forward(AnyTensor auto x) const { return leaky_relu(std::move(x), negative_slope); }
};

struct ELU {
  static constexpr std::string_view layer_name = "ELU";
  double alpha = 1;
  auto forward(AnyTensor auto x) const { return elu(std::move(x), alpha); }
};

struct GELU {
  static constexpr std::string_view layer_name = "GELU";
  static auto forward(AnyTensor auto x) { return gelu(std::move(x)); }
};

struct SiLU {
  static constexpr std::string_view layer_name = "SiLU";
  static auto forward(AnyTensor auto x) { return silu(std::move(x)); }
};

struct Softplus {
  static constexpr std::string_view layer_name = "Softplus";
  static auto forward(AnyTensor auto x) { return softplus(std::move(x)); }
};

/// `gelu_tanh` as a layer.
struct GELUTanh {
  static constexpr std::string_view layer_name = "GELUTanh";
  static auto forward(AnyTensor auto x) { return gelu_tanh(std::move(x)); }
};

/// `relu6` as a layer.
struct ReLU6 {
  static constexpr std::string_view layer_name = "ReLU6";
  static auto forward(AnyTensor auto x) { return relu6(std::move(x)); }
};

/// `hardsigmoid` as a layer.
struct Hardsigmoid {
  static constexpr std::string_view layer_name = "Hardsigmoid";
  static auto forward(AnyTensor auto x) { return hardsigmoid(std::move(x)); }
};

/// `hardswish` as a layer.
struct Hardswish {
  static constexpr std::string_view layer_name = "Hardswish";
  static auto forward(AnyTensor auto x) { return hardswish(std::move(x)); }
};

/// `mish` as a layer.
struct Mish {
  static constexpr std::string_view layer_name = "Mish";
  static auto forward(AnyTensor auto x) { return mish(std::move(x)); }
};

/// `selu` as a layer.
struct SELU {
  static constexpr std::string_view layer_name = "SELU";
  static auto forward(AnyTensor auto x) { return selu(std::move(x)); }
};

/// `torch.nn.Identity`: returns its input.
struct Identity {
  static constexpr std::string_view layer_name = "Identity";
  static auto forward(AnyTensor auto x) { return x; }
};

struct Tanh {
  static constexpr std::string_view layer_name = "Tanh";
  static auto forward(AnyTensor auto x) { return tanh(std::move(x)); }
};

struct Sigmoid {
  static constexpr std::string_view layer_name = "Sigmoid";
  static auto forward(AnyTensor auto x) { return sigmoid(std::move(x)); }
};

struct Softmax {
  static constexpr std::string_view layer_name = "Softmax";
  std::int64_t dim = 1;
  auto forward(AnyTensor auto x) const { return softmax(std::move(x), dim); }
};

struct LogSoftmax {
  static constexpr std::string_view layer_name = "LogSoftmax";
  std::int64_t dim = 1;
  auto forward(AnyTensor auto x) const { return log_softmax(std::move(x), dim); }
};

struct Flatten {
  static constexpr std::string_view layer_name = "Flatten";
  static auto forward(AnyTensor auto x) { return flatten(std::move(x)); }
};

/// Does nothing in evaluation mode.
template <class B>
struct Dropout {
  static constexpr std::string_view layer_name = "Dropout";
  DropoutOptions options = {};
  Mode<B> mode = {};

  template <std::size_t Rank>
  Tensor<B, Rank> forward(Tensor<B, Rank> x) const {
    return mode.training && options.p != 0 ? dropout(std::move(x), options) : std::move(x);
  }
};

}  // namespace kiln::nn
