#pragma once

#include <limits>

#include "kiln/base/describe.hpp"

/// A schedule maps a step, counted from 0, to a factor for `Optimizer::set_lr_factor`. Factors multiply, so
/// `warm_up(t) * cosine(t)` combines two.
namespace kiln::optim {

using kiln::operator==;

/// (1 + cos(pi t / steps)) / 2, scaled to end at `final_factor`, where it then stays.
struct CosineSchedule {
  static constexpr std::string_view type_name = "CosineSchedule";
  std::int64_t steps = 0;
  double final_factor = 0;

  double operator()(std::int64_t step) const;
};

/// Rises in a line from `start_factor` to 1 at step `steps`.
struct WarmUpSchedule {
  static constexpr std::string_view type_name = "WarmUpSchedule";
  std::int64_t steps = 0;
  double start_factor = 0;

  double operator()(std::int64_t step) const;
};

/// Multiplies by `gamma` every `step_size` steps.
struct StepSchedule {
  static constexpr std::string_view type_name = "StepSchedule";
  std::int64_t step_size = 0;
  double gamma = 0.1;

  double operator()(std::int64_t step) const;
};

/// PyTorch's `OneCycleLR` with the optimizer's learning rate as the peak. It does not cycle the momentum.
struct OneCycleSchedule {
  static constexpr std::string_view type_name = "OneCycleSchedule";
  std::int64_t steps = 0;
  double pct_start = 0.3;
  double div_factor = 25;
  double final_div_factor = 1e4;

  double operator()(std::int64_t step) const;
};

/// Multiplies by `gamma` whenever a loss has not improved for more than `patience` observations. The last three
/// fields are its state, so `to_json` saves it.
struct PlateauSchedule {
  static constexpr std::string_view type_name = "PlateauSchedule";
  double gamma = 0.1;
  std::int64_t patience = 10;
  /// The share by which a loss must fall to count as better.
  double threshold = 1e-4;
  double min_factor = 0;

  double factor = 1;
  double best = std::numeric_limits<double>::infinity();
  std::int64_t stalled = 0;

  /// Returns the factor from now on.
  double observe(double loss);
};

}  // namespace kiln::optim
