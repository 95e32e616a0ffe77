#include "kiln/train/step_reading.hpp"

#include <cmath>

namespace kiln::detail {

StepReading step_reading(const TensorData& numbers, const std::vector<double>& shares,
                         const std::vector<std::string>& names) {
  const std::span<const double> losses = numbers.values<double>().first(shares.size());
  const std::span<const double> means = numbers.values<double>().last(names.size());
  StepReading reading;
  for (std::size_t i = 0; i < shares.size(); ++i)
    reading.loss = (shares[i] == 1 ? 0 : reading.loss * (1 - shares[i])) + losses[i] * shares[i];
  // Of several, the last is named, since the backward pass reached it first.
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!std::isfinite(means[i]))
      reading.complaint = text("the gradient of '{}' is {}", names[i], std::isnan(means[i]) ? "NaN" : "infinite");
  }
  return reading;
}

}  // namespace kiln::detail
