#pragma once

#include "kiln/ops/value.hpp"

namespace kiln::op {

/// The parameter and both moments after Adam's step number `step`, which counts from 1.
struct AdamStep {
  static constexpr std::string_view name = "adam_step";
  static constexpr Gradient gradient = Gradient::none;
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  /// AdamW: the decay shrinks the parameter instead of adding to its gradient.
  bool decoupled = false;
  std::int64_t step = 1;

  std::array<TensorMeta, 3> infer(const TensorMeta& parameter, const TensorMeta& grad, const TensorMeta& mean,
                                  const TensorMeta& square) const;

  /// The learning rate over the first moment's bias correction.
  double step_size() const;
  /// The root of the second moment's bias correction.
  double root_correction() const;

  template <class B>
  Result<B, AdamStep> decompose(Value<B> parameter, Value<B> grad, Value<B> mean, Value<B> square) const {
    if (weight_decay != 0 && decoupled) parameter = std::move(parameter) * (1 - lr * weight_decay);
    if (weight_decay != 0 && !decoupled) grad = grad + parameter * weight_decay;
    mean = std::move(mean) * beta1 + grad * (1 - beta1);
    square = std::move(square) * beta2 + grad * grad * (1 - beta2);
    return {std::move(parameter) - mean / (sqrt(square) / root_correction() + eps) * step_size(), mean, square};
  }
};

}  // namespace kiln::op
