#include "kiln/optim/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kiln::optim {
namespace {

using detail::require;

double progress(double done, double total) { return total > 0 ? std::clamp(done / total, 0.0, 1.0) : 1; }

double cosine_between(double from, double to, double share) {
  return to + (from - to) * (1 + std::cos(std::numbers::pi * share)) / 2;
}

}  // namespace

double CosineSchedule::operator()(std::int64_t step) const {
  require(steps > 0 && final_factor >= 0, "{}: steps must be positive and final_factor not negative", *this);
  return cosine_between(1, final_factor, progress(static_cast<double>(step), static_cast<double>(steps)));
}

double WarmUpSchedule::operator()(std::int64_t step) const {
  require(steps > 0 && start_factor >= 0, "{}: steps must be positive and start_factor not negative", *this);
  return std::lerp(start_factor, 1.0, progress(static_cast<double>(step), static_cast<double>(steps)));
}

double StepSchedule::operator()(std::int64_t step) const {
  require(step_size > 0 && gamma >= 0, "{}: step_size must be positive and gamma not negative", *this);
  const std::int64_t drops = step / step_size;
  return std::pow(gamma, static_cast<double>(drops));
}

double OneCycleSchedule::operator()(std::int64_t step) const {
  require(steps > 0 && pct_start >= 0 && pct_start <= 1 && div_factor > 0 && final_div_factor > 0,
          "{}: pct_start must be from 0 to 1, and the others positive", *this);
  const auto now = static_cast<double>(step);
  const double peak = pct_start * static_cast<double>(steps) - 1;
  if (now <= peak) return cosine_between(1 / div_factor, 1, progress(now, peak));
  return cosine_between(1, 1 / div_factor / final_div_factor,
                        progress(now - peak, static_cast<double>(steps - 1) - peak));
}

double PlateauSchedule::observe(double loss) {
  require(gamma > 0 && gamma < 1 && patience >= 0, "{}: gamma must be between 0 and 1, and patience not negative",
          *this);
  if (std::isinf(best) ? loss < best : loss < best - threshold * std::abs(best)) {
    best = loss;
    stalled = 0;
  } else if (++stalled > patience) {
    factor = std::max(factor * gamma, min_factor);
    stalled = 0;
  }
  return factor;
}

}  // namespace kiln::optim
