#include <cmath>

#include "kiln/train/report.hpp"

namespace kiln::train {

void Predictions::add(const TensorData& outputs, const TensorData& targets) {
  const auto is_column = [&](const Shape& shape) {
    return shape.rank() > 0 && shape[0] == shape.numel() && shape[0] == targets.shape().numel();
  };
  detail::require(is_column(outputs.shape()) && is_column(targets.shape()),
                  "Predictions: the outputs {} and targets {} must be [N] or [N, 1]", outputs.shape(), targets.shape());
  for (const double output : outputs.to_vector<double>()) outputs_.push_back(target_.restored(output));
  for (const double target : targets.to_vector<double>()) targets_.push_back(target_.restored(target));
}

Scores Predictions::scores() const {
  const TensorData outputs = TensorData::from(outputs_, {std::ssize(outputs_)});
  const TensorData targets = TensorData::from(targets_, outputs.shape());
  Scores scores{{"mae", mean_absolute_error().total(outputs, targets) / static_cast<double>(targets_.size())}};
  for (const Metric& metric : {root_mean_squared_error(), r2_score()}) {
    const auto accumulator = metric.start();
    accumulator->add(outputs, targets);
    scores[metric.name] = accumulator->result();
  }
  scores["loss"] = std::pow(scores.at("rmse") / target_.deviation, 2);
  return scores;
}

}  // namespace kiln::train
