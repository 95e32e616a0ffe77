#include "kiln/nn/init.hpp"

#include <cmath>

namespace kiln {

std::int64_t nn::init::fan_of(const Shape& weight, Fan fan) {
  detail::require(weight.rank() >= 2 && weight.numel() > 0,
                  "init: {} has no fan-in and fan-out; expected a weight [out, in, ...]", weight);
  return weight[fan == Fan::in ? 1 : 0] * weight.from(2).numel();
}

double detail::kaiming_deviation(const Shape& weight, const nn::init::KaimingOptions& options) {
  const double squared_gain = 2 / (1 + options.negative_slope * options.negative_slope);
  return std::sqrt(squared_gain / static_cast<double>(fan_of(weight, options.fan)));
}

double detail::xavier_deviation(const Shape& weight, double gain) {
  return gain *
         std::sqrt(2 / static_cast<double>(fan_of(weight, nn::init::Fan::in) + fan_of(weight, nn::init::Fan::out)));
}

std::int64_t detail::layer_size(std::string_view layer, std::string_view option, std::int64_t value) {
  require(value > 0, "{}: {} is {}, but must be positive", layer, option, value);
  return value;
}

double detail::default_bound(const Shape& weight) {
  return 1 / std::sqrt(static_cast<double>(nn::init::fan_of(weight, nn::init::Fan::in)));
}

}  // namespace kiln
