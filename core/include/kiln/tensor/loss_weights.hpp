#pragma once

#include "kiln/ops/loss.hpp"

namespace kiln::detail {

/// The divisor of a batch's mean loss. It is the batch's weight when losses are averaged over batches or processes.
struct LossWeight {
  double weight = 0;
  /// Whether the divisor may not be proportional to the batch size, because of ignored labels or class weights.
  bool is_uneven = false;
};

/// While in scope, records the divisor of each mean `cross_entropy` or `nll_loss` on this thread. This lets a trainer
/// weight the loss of a user's objective without knowing how it is computed.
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

  /// Says that samples have different numbers of labels, although none may have been ignored.
  static void note_uneven_samples() {
    if (LossWatcher* watcher = active()) watcher->are_samples_uneven_ = true;
  }

 private:
  static LossWatcher*& active();
  void add(const TensorData& labels, const std::optional<TensorData>& class_weight, std::int64_t ignore_index);

  std::vector<LossWeight> losses_;
  bool are_samples_uneven_ = false;
  LossWatcher* outer_;
};

}  // namespace kiln::detail
