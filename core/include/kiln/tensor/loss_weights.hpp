#pragma once

#include "kiln/ops/loss.hpp"

namespace kiln::detail {

/// What a batch's mean loss was divided by, which is what it counts for beside other batches and other processes.
struct LossWeight {
  double weight = 0;
  /// Whether that need not go with the number of samples, since labels were ignored or classes have weights.
  bool is_uneven = false;
};

/// While it lives, the mean class losses of this thread tell it their divisors. So a trainer can weigh the loss of any
/// objective without being told how.
class LossWatcher {
 public:
  LossWatcher();
  ~LossWatcher();
  LossWatcher(const LossWatcher&) = delete;
  LossWatcher& operator=(const LossWatcher&) = delete;

  /// Nothing if there was no class loss, or if two had different divisors.
  std::optional<LossWeight> result() const;

  template <class B>
  static void note(const Value<B>& labels, const std::optional<Value<B>>& class_weight, std::int64_t ignore_index) {
    if (LossWatcher* watcher = active())
      watcher->add(B::read(labels), class_weight ? std::optional(B::read(*class_weight)) : std::nullopt, ignore_index);
  }

 private:
  static LossWatcher*& active();
  void add(const TensorData& labels, const std::optional<TensorData>& class_weight, std::int64_t ignore_index);

  std::vector<LossWeight> losses_;
  LossWatcher* outer_;
};

}  // namespace kiln::detail
