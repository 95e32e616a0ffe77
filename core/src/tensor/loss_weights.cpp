#include "kiln/tensor/loss_weights.hpp"

#include <algorithm>
#include <utility>

namespace kiln::detail {

LossWatcher::LossWatcher() : outer_(std::exchange(active(), this)) {}
LossWatcher::~LossWatcher() { active() = outer_; }

LossWatcher*& LossWatcher::active() {
  thread_local LossWatcher* watcher = nullptr;
  return watcher;
}

void LossWatcher::add(const TensorData& labels, const std::optional<TensorData>& class_weight,
                      std::int64_t ignore_index) {
  const std::vector<double> weights = class_weight ? class_weight->to_vector<double>() : std::vector<double>();
  LossWeight& loss = losses_.emplace_back(LossWeight{.is_uneven = class_weight.has_value()});
  for (const std::int64_t label : labels.values<std::int64_t>()) {
    if (label == ignore_index)
      loss.is_uneven = true;
    else
      loss.weight += class_weight ? weights.at(static_cast<std::size_t>(label)) : 1;
  }
}

std::optional<LossWeight> LossWatcher::result() const {
  const auto agrees = [&](const LossWeight& loss) { return loss.weight == losses_[0].weight; };
  if (losses_.empty() || !std::ranges::all_of(losses_, agrees)) return std::nullopt;
  return LossWeight{losses_[0].weight, are_samples_uneven_ || std::ranges::any_of(losses_, &LossWeight::is_uneven)};
}

}  // namespace kiln::detail
