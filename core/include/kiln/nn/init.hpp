#pragma once

#include <numbers>

#include "kiln/nn/parameter.hpp"

/// PyTorch's initialisers. Each gives a parameter new values of the same shape, dtype and device.
namespace kiln::nn::init {

using kiln::operator==;

/// Which fan an initialiser scales by: PyTorch's `mode="fan_in"` or `mode="fan_out"`.
enum class Fan : std::uint8_t { in, out };
constexpr auto names_of(Fan) { return names("in", "out"); }

/// The options of `kaiming_normal` and `kaiming_uniform`.
struct KaimingOptions {
  static constexpr std::string_view type_name = "KaimingOptions";
  /// The slope of the leaky ReLU after the layer, or 0 for a plain ReLU. PyTorch calls it `a`.
  double negative_slope = 0;
  /// Fan-in preserves the variance of activations, and fan-out that of gradients.
  Fan fan = Fan::in;
};

/// The fan-in or fan-out of a weight [out, in, kernel...]: `in` or `out`, times the kernel's elements.
std::int64_t fan_of(const Shape& weight, Fan fan);
}  // namespace kiln::nn::init

namespace kiln::nn {

/// `torch.nn.utils.skip_init`: returns `make()`, a model whose parameters are placeholders. They take no memory and no
/// random draws, and those that would be random are zeros, so all must then be loaded.
template <class Make>
auto without_initial_values(const Make& make) {
  const detail::Placeholders placeholders;
  return make();
}

}  // namespace kiln::nn

namespace kiln::detail {
double kaiming_deviation(const Shape& weight, const nn::init::KaimingOptions& options);
double xavier_deviation(const Shape& weight, double gain);
}  // namespace kiln::detail

namespace kiln::nn::init {

/// `torch.nn.init.constant_`: fills with `value`.
template <class B, std::size_t Rank>
void constant(Parameter<B, Rank>& parameter, double value) {
  parameter = Tensor<B, Rank>::full(parameter.shape(), value, parameter.options());
}

/// `torch.nn.init.normal_`: samples with the given mean and standard deviation.
template <class B, std::size_t Rank>
void normal(Parameter<B, Rank>& parameter, double mean = 0, double deviation = 1) {
  parameter = Tensor<B, Rank>::normal(parameter.shape(), mean, deviation, parameter.options());
}

/// `torch.nn.init.uniform_`: uniform samples in [low, high).
template <class B, std::size_t Rank>
void uniform(Parameter<B, Rank>& parameter, double low = 0, double high = 1) {
  parameter = Tensor<B, Rank>::uniform(parameter.shape(), low, high, parameter.options());
}

/// `torch.nn.init.kaiming_normal_`: normal samples of variance 2 / ((1 + slope^2) fan), for a weight [out, in, ...].
void kaiming_normal(AnyParameter auto& weight, const KaimingOptions& options = {}) {
  normal(weight, 0, detail::kaiming_deviation(weight.shape(), options));
}

/// `torch.nn.init.kaiming_uniform_`: uniform samples with the variance of `kaiming_normal`.
void kaiming_uniform(AnyParameter auto& weight, const KaimingOptions& options = {}) {
  const double bound = std::numbers::sqrt3 * detail::kaiming_deviation(weight.shape(), options);
  uniform(weight, -bound, bound);
}

/// `torch.nn.init.xavier_normal_`: normal samples of variance 2 gain^2 / (fan-in + fan-out).
void xavier_normal(AnyParameter auto& weight, double gain = 1) {
  normal(weight, 0, detail::xavier_deviation(weight.shape(), gain));
}

/// `torch.nn.init.xavier_uniform_`: uniform samples with the variance of `xavier_normal`.
void xavier_uniform(AnyParameter auto& weight, double gain = 1) {
  const double bound = std::numbers::sqrt3 * detail::xavier_deviation(weight.shape(), gain);
  uniform(weight, -bound, bound);
}

}  // namespace kiln::nn::init

namespace kiln::detail {

/// Returns `value`, or throws an error that names the layer and the option unless it is positive.
std::int64_t layer_size(std::string_view layer, std::string_view option, std::int64_t value);
/// 1 / sqrt(fan-in), the bound of PyTorch's default weights and biases.
double default_bound(const Shape& weight);

template <class B, std::size_t Rank>
Tensor<B, Rank> default_values(const Shape& shape, const Shape& weight) {
  return Tensor<B, Rank>::uniform(shape, -default_bound(weight), default_bound(weight));
}

template <class B>
std::optional<nn::Parameter<B, 1>> default_bias(bool wanted, std::int64_t size, const Shape& weight) {
  if (!wanted) return std::nullopt;
  return default_values<B, 1>({size}, weight);
}

}  // namespace kiln::detail
