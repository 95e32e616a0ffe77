#pragma once

#include <limits>

#include "kiln/base/describe.hpp"

/// A schedule maps a step, counted from 0, to a factor for `Optimizer::set_lr_factor`. Factors multiply, so
/// `warm_up(t) * cosine(t)` combines two.
namespace kiln::optim {

using kiln::operator==;

/// PyTorch's `CosineAnnealingLR`: half a cosine from 1 to `final_factor`, where it then stays.
struct CosineSchedule {
  static constexpr std::string_view type_name = "CosineSchedule";
  std::int64_t steps = 0;   ///< The step at which it reaches `final_factor`.
  double final_factor = 0;  ///< The last factor.

  /// The factor at `step`.
  double operator()(std::int64_t step) const;
};

/// PyTorch's `LinearLR`: rises linearly from `start_factor` to 1, where it then stays.
struct WarmUpSchedule {
  static constexpr std::string_view type_name = "WarmUpSchedule";
  std::int64_t steps = 0;   ///< The step at which it reaches 1.
  double start_factor = 0;  ///< The factor at step 0.

  /// The factor at `step`.
  double operator()(std::int64_t step) const;
};

/// PyTorch's `StepLR`: multiplies by `gamma` every `step_size` steps.
struct StepSchedule {
  static constexpr std::string_view type_name = "StepSchedule";
  std::int64_t step_size = 0;  ///< The number of steps between decays.
  double gamma = 0.1;          ///< The factor of each decay.

  /// The factor at `step`.
  double operator()(std::int64_t step) const;
};

/// PyTorch's `OneCycleLR` with the optimizer's learning rate as the peak. It does not cycle the momentum.
struct OneCycleSchedule {
  static constexpr std::string_view type_name = "OneCycleSchedule";
  std::int64_t steps = 0;         ///< The length of the cycle.
  double pct_start = 0.3;         ///< The fraction of the cycle spent rising.
  double div_factor = 25;         ///< The peak rate divided by the first.
  double final_div_factor = 1e4;  ///< The first rate divided by the last.

  /// The factor at `step`.
  double operator()(std::int64_t step) const;
};

/// PyTorch's `ReduceLROnPlateau`: multiplies by `gamma` whenever a loss has not improved for more than `patience`
/// observations. The last three fields are its state, so `to_json` saves it.
struct PlateauSchedule {
  static constexpr std::string_view type_name = "PlateauSchedule";
  double gamma = 0.1;          ///< The factor of each decay.
  std::int64_t patience = 10;  ///< How many observations without improvement are tolerated.
  double threshold = 1e-4;     ///< The fraction by which a loss must fall to count as better.
  double min_factor = 0;       ///< The lower bound of `factor`.

  double factor = 1;                                      ///< The current factor.
  double best = std::numeric_limits<double>::infinity();  ///< The lowest loss that counted as better.
  std::int64_t stalled = 0;                               ///< Observations since the last improvement or decay.

  /// Records a loss, and returns the factor to use from now on.
  double observe(double loss);
};

}  // namespace kiln::optim
