#include "kiln/ops/adam.hpp"

#include <cmath>

#include "check.hpp"

namespace kiln::op {

std::array<TensorMeta, 3> AdamStep::infer(const TensorMeta& parameter, const TensorMeta& grad, const TensorMeta& mean,
                                          const TensorMeta& square) const {
  const detail::Check check(name);
  check(step > 0, "step is {}, but counts from 1", step);
  check.is_float("parameter", parameter);
  check.matches("gradient", grad, parameter);
  check.matches("first moment", mean, parameter);
  check.matches("second moment", square, parameter);
  return {parameter, parameter, parameter};
}

double AdamStep::step_size() const { return lr / (1 - std::pow(beta1, static_cast<double>(step))); }

double AdamStep::root_correction() const { return std::sqrt(1 - std::pow(beta2, static_cast<double>(step))); }

}  // namespace kiln::op
