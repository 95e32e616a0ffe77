#include "kiln/ops/rope.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "check.hpp"

namespace kiln::op {

TensorMeta Rope::infer(const TensorMeta& x, const TensorMeta& positions) const {
  const detail::Check check(name);
  check.is_float("input", x);
  check(x.shape.rank() > 0 && x.shape.rank() < max_rank && x.shape.size(-1) > 0 && x.shape.size(-1) % 2 == 0,
        "the input {} must have 1 to {} axes, and a last one that holds pairs", x.shape, max_rank - 1);
  check.goes_with(x, "positions", positions, DType::i64);
  const Shape rows = x.shape.example().before(x.shape.rank() - 1);
  check(check.broadcast(positions.shape.example(), rows) == rows,
        "the positions {} do not broadcast to the rows {} of {}", positions.shape, rows, x.shape);
  check(options.base > 0 && options.factor > 0, "base is {} and factor is {}, but both must be positive", options.base,
        options.factor);
  check(!options.original_context ||
            (*options.original_context > 0 && options.low_freq_factor < options.high_freq_factor),
        "original_context must be positive, and low_freq_factor below high_freq_factor");
  return x;
}

TensorData Rope::frequencies(std::int64_t width) const {
  TensorData all = TensorData::allocate({width / 2}, DType::f64);
  double pair = 0;
  for (double& frequency : all.mutable_values<double>()) {
    const double plain = std::pow(options.base, -2 * pair++ / static_cast<double>(width));
    double unscaled_share = 0;
    if (options.original_context) {
      const double turns = plain * static_cast<double>(*options.original_context) / (2 * std::numbers::pi);
      unscaled_share = (turns - options.low_freq_factor) / (options.high_freq_factor - options.low_freq_factor);
    }
    frequency = std::lerp(plain / options.factor, plain, std::clamp(unscaled_share, 0.0, 1.0)) * (inverse ? -1 : 1);
  }
  return all;
}

}  // namespace kiln::op
