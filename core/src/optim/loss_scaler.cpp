#include "kiln/optim/loss_scaler.hpp"

namespace kiln::optim {

void LossScaler::adapt(bool are_finite) {
  // Beyond these, scaling does not help, or the factor itself would overflow.
  constexpr double smallest = 0x1p-24;
  constexpr double largest = 0x1p64;
  if (are_finite && ++finite_steps < growth_interval) return;
  finite_steps = 0;
  scale = std::min(largest, are_finite ? 2 * scale : scale / 2);
  detail::require(scale >= smallest, "LossScaler: the gradients hold NaN or infinity at every scale; try bf16");
}

}  // namespace kiln::optim
