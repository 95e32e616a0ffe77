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
