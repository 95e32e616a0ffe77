#include "kiln/ops/round_weights.hpp"

#include "check.hpp"

namespace kiln::op {

TensorMeta RoundWeights::infer(const TensorMeta& matrix) const {
  const detail::Check check(to_string(kind));
  check.has_rank("input", matrix, 2);
  check(matrix.dtype == DType::f32, "the input is {}, but must be f32", matrix);
  check.axis(matrix.shape, dim);
  return matrix;
}

TensorData RoundWeights::nearest_levels() const {
  const std::span<const std::int8_t> levels = scheme_of(kind).levels;
  std::vector<float> nearest;
  std::size_t level = 0;
  for (int halves = -128; halves < 128; ++halves) {
    if (level + 1 < levels.size() && halves >= levels[level] + levels[level + 1]) ++level;
    nearest.push_back(levels[level]);
  }
  return TensorData::from(nearest, {std::ssize(nearest)});
}

}  // namespace kiln::op
