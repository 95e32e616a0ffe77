#include <Eigen/Core>
#include <cmath>
#include <unsupported/Eigen/SpecialFunctions>

#include "kiln/distributions/beta.hpp"

namespace kiln::detail {
namespace {

/// By Marsaglia and Tsang's method. It gives the logarithm, since a draw at a small concentration underflows.
double draw_log_gamma(double concentration, Generator& generator) {
  if (concentration < 1) {
    const double boost = std::log1p(-generator.uniform()) / concentration;
    return draw_log_gamma(concentration + 1, generator) + boost;
  }
  const double mode = concentration - 1.0 / 3;
  while (true) {
    const double noise = generator.normal();
    const double cube = std::pow(1 + noise / std::sqrt(9 * mode), 3);
    if (cube > 0 && std::log(generator.uniform()) < noise * noise / 2 + mode * (1 - cube + std::log(cube)))
      return std::log(mode * cube);
  }
}

double slope_of_log_draw(double concentration, double log_draw) {
  // Below this, the distribution function is x^a / Gamma(a + 1) to the last digit, and the draw itself may underflow.
  constexpr double tiny_log = -40;
  if (log_draw < tiny_log) return (Eigen::numext::digamma(concentration + 1) - log_draw) / concentration;
  return Eigen::numext::gamma_sample_der_alpha(concentration, std::exp(log_draw)) / std::exp(log_draw);
}

}  // namespace

std::array<TensorData, 3> draw_log_gammas(const TensorData& concentrations) {
  constexpr double relative_step = 1e-5;
  Generator generator = next_generator();
  std::vector<double> draws;
  std::vector<double> slopes;
  std::vector<double> bends;
  for (const double a : concentrations.to_vector<double>()) {
    require(a > 0 && std::isfinite(a), "Beta: a concentration is {}, but must be positive and finite", a);
    const double draw = draws.emplace_back(draw_log_gamma(a, generator));
    const double slope = slopes.emplace_back(slope_of_log_draw(a, draw));
    const auto slope_after = [&](double step) { return slope_of_log_draw(a + step, draw + step * slope); };
    const double step = relative_step * a;
    bends.push_back((slope_after(step) - slope_after(-step)) / (2 * step));
  }
  const Shape& shape = concentrations.shape();
  return {TensorData::from(draws, shape), TensorData::from(slopes, shape), TensorData::from(bends, shape)};
}

}  // namespace kiln::detail
