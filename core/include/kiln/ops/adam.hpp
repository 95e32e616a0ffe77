#pragma once

#include "kiln/ops/value.hpp"

namespace kiln::op {

/// One update of `torch.optim.Adam` or `AdamW`. It returns the new parameter, first moment and second moment.
struct AdamStep {
  static constexpr std::string_view name = "adam_step";
  static constexpr Gradient gradient = Gradient::none;
  double lr = 1e-3;         ///< The learning rate.
  double beta1 = 0.9;       ///< The decay rate of the first moment.
  double beta2 = 0.999;     ///< The decay rate of the second moment.
  double eps = 1e-8;        ///< Added to the denominator.
  double weight_decay = 0;  ///< The L2 penalty, or AdamW's decay if `decoupled`.
  /// AdamW: the decay shrinks the parameter instead of adding to its gradient.
  bool decoupled = false;
  std::int64_t step = 1;  ///< The number of this update, counted from 1.

  std::array<TensorMeta, 3> infer(const TensorMeta& parameter, const TensorMeta& grad, const TensorMeta& mean,
                                  const TensorMeta& square) const;

  /// `lr / (1 - beta1^step)`: the learning rate with the first moment's bias correction.
  double step_size() const;
  /// `sqrt(1 - beta2^step)`: the square root of the second moment's bias correction.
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
