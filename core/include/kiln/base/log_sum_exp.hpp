#pragma once

#include <algorithm>
#include <cmath>

namespace kiln::detail {

/// The logarithm of a softmax's denominator, for `logits` on the host. There must be at least one.
double log_sum_exp(const auto& logits) {
  const auto greatest = std::ranges::max(logits);
  if (std::isinf(greatest)) return greatest;
  double total = 0;
  for (const auto logit : logits) total += std::exp(logit - greatest);
  return greatest + std::log(total);
}

}  // namespace kiln::detail
