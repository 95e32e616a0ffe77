#pragma once

#include <numbers>

#include "kiln/nn/parameter.hpp"

/// PyTorch's initialisers. Each gives a parameter new values of the same shape, dtype and device.
namespace kiln::nn::init {

using kiln::operator==;

enum class Fan : std::uint8_t { in, out };
constexpr auto names_of(Fan) { return names("in", "out"); }

struct KaimingOptions {
  static constexpr std::string_view type_name = "KaimingOptions";
  /// That of the leaky ReLU which follows; 0 for a plain one.
  double negative_slope = 0;
  Fan fan = Fan::in;
};

/// The inputs or outputs of one unit of a weight [out, in, ...].
std::int64_t fan_of(const Shape& weight, Fan fan);
}  // namespace kiln::nn::init

namespace kiln::detail {
double kaiming_deviation(const Shape& weight, const nn::init::KaimingOptions& options);
double xavier_deviation(const Shape& weight, double gain);
}  // namespace kiln::detail

namespace kiln::nn::init {

template <class B, std::size_t Rank>
void constant(Parameter<B, Rank>& parameter, double value) {
  parameter = Tensor<B, Rank>::full(parameter.shape(), value, parameter.options());
}

template <class B, std::size_t Rank>
void normal(Parameter<B, Rank>& parameter, double mean = 0, double deviation = 1) {
  parameter = Tensor<B, Rank>::normal(parameter.shape(), mean, deviation, parameter.options());
}

template <class B, std::size_t Rank>
void uniform(Parameter<B, Rank>& parameter, double low = 0, double high = 1) {
  parameter = Tensor<B, Rank>::uniform(parameter.shape(), low, high, parameter.options());
}

void kaiming_normal(AnyParameter auto& weight, const KaimingOptions& options = {}) {
  normal(weight, 0, detail::kaiming_deviation(weight.shape(), options));
}

void kaiming_uniform(AnyParameter auto& weight, const KaimingOptions& options = {}) {
  const double bound = std::numbers::sqrt3 * detail::kaiming_deviation(weight.shape(), options);
  uniform(weight, -bound, bound);
}

void xavier_normal(AnyParameter auto& weight, double gain = 1) {
  normal(weight, 0, detail::xavier_deviation(weight.shape(), gain));
}

void xavier_uniform(AnyParameter auto& weight, double gain = 1) {
  const double bound = std::numbers::sqrt3 * detail::xavier_deviation(weight.shape(), gain);
  uniform(weight, -bound, bound);
}

}  // namespace kiln::nn::init

namespace kiln::detail {

/// A layer's size option, which must be positive.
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
