#pragma once

#include "kiln/optim/optimizer.hpp"

/// What the trainer reads of a step from the device, all at once.
namespace kiln::detail {

struct StepReading {
  double loss = 0;
  /// Names a parameter whose gradient is NaN or infinite.
  std::optional<std::string> complaint = {};
};

/// `numbers` has the loss of each pass, whose part of all so far is in `shares`, and then the mean of each gradient.
StepReading step_reading(const TensorData& numbers, const std::vector<double>& shares,
                         const std::vector<std::string>& names);

/// Collects those numbers on the device.
template <class B>
class PendingReading {
 public:
  void add_loss(const Tensor<B, 0>& loss, double share) {
    add(B::inner(loss.primitive()));
    shares_.push_back(share);
  }

  /// After the losses.
  void add_gradients(const NamedLeaves<B>& parameters, const Gradients<B>& gradients) {
    for (const auto& [name, parameter] : parameters) {
      const Value<Inner>* gradient = find_gradient(gradients, *parameter);
      if (gradient == nullptr || gradient->numel() == 0) continue;
      add(gradient->mean());  // unlike a sum, it does not overflow 16 bits
      names_.push_back(name);
    }
  }

  /// Waits for the device.
  StepReading read() const {
    if (numbers_.empty()) return {};
    return step_reading(Inner::read(Value<Inner>::stack(numbers_, 0)), shares_, names_);
  }

 private:
  using Inner = typename B::Inner;

  void add(Value<Inner> number) {
    if (!numbers_.empty() && number.device() != numbers_[0].device())
      number = apply<Inner>(op::ToDevice{numbers_[0].device()}, number);
    numbers_.push_back(number.cast(DType::f64));
  }

  std::vector<Value<Inner>> numbers_;
  std::vector<double> shares_;
  std::vector<std::string> names_;
};

}  // namespace kiln::detail
