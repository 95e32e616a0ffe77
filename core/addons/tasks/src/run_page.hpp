#pragma once

#include "plan.hpp"

namespace kiln::tasks {

/// What every report starts with: the notes, the test figures, and the curves of the loss and of the first metric.
/// `step_losses` are those of the steps that this process took.
report::Page run_page(const Plan& plan, const train::TrainOptions& loop, const train::TrainResult& result,
                      const train::Scores& test, const std::vector<double>& step_losses);

}  // namespace kiln::tasks
