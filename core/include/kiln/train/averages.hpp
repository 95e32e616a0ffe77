#pragma once

#include "kiln/optim/optimizer.hpp"
#include "kiln/tensor/loss_weights.hpp"

/// The trainer's two running means. Both are kept in at least f32, where small shares still count.
namespace kiln::detail {

/// Tells how much each pass of a batch counts, by the rule of `LossShare`.
class PassWeights {
 public:
  /// Returns this pass's part of all so far.
  double add(double sample_share, const std::optional<LossWeight>& weight);

  double sample_share() const { return sample_share_; }
  const std::optional<LossWeight>& weight() const { return weight_; }

 private:
  double sample_share_ = 0;
  std::optional<LossWeight> weight_ = LossWeight();
};

/// The mean of the gradients of a batch's passes.
template <class B>
class GradientMean {
 public:
  void add(Gradients<B> next, double share) {
    if (share == 1) {
      mean_ = std::move(next);
      return;
    }
    widen(mean_);
    widen(next);
    mean_ = std::move(mean_) * (1 - share) + std::move(next) * share;
  }

  Gradients<B> take() {
    for (auto& [leaf, gradient] : by_leaf(mean_)) {
      if (const auto found = narrow_.find(leaf); found != narrow_.end()) gradient = gradient.cast(found->second);
    }
    return std::move(mean_);
  }

 private:
  void widen(Gradients<B>& gradients) {
    for (auto& [leaf, gradient] : by_leaf(gradients)) {
      if (is_half_width(gradient.dtype())) narrow_[leaf] = gradient.dtype();
      gradient = gradient.widened();
    }
  }

  Gradients<B> mean_;
  std::map<std::uint64_t, DType> narrow_;
};

/// A moving average of the parameters that are not frozen.
template <class B>
class WeightAverage {
 public:
  void update(const NamedLeaves<B>& parameters, double share) {
    for (const auto& [name, parameter] : parameters) {
      if (!B::is_tracked(*parameter)) continue;
      const Value<Inner> now = Value<Inner>(B::inner(*parameter)).widened();
      const auto [entry, is_new] = values_.try_emplace(name, now);
      if (is_new) continue;
      Value<Inner> old = apply<Inner>(op::ToDevice{now.device()}, std::move(entry->second));
      Value<Inner> gap = now - old;
      entry->second = apply<Inner>(op::AddScaled{share}, std::move(old), std::move(gap));
    }
  }

  StateDict state_dict() const {
    StateDict state;
    for (const auto& [name, value] : values_) state[name] = Inner::read(value);
    return state;
  }

  void load_state_dict(const StateDict& state) {
    values_.clear();
    for (const auto& [name, data] : state) values_[name] = Value<Inner>::from(data, Device::cpu());
  }

 private:
  using Inner = typename B::Inner;

  std::map<std::string, Value<Inner>> values_;
};

}  // namespace kiln::detail
