#include "kiln/tensor/index.hpp"

namespace kiln::detail {

TensorData coordinates_of_true(const TensorData& mask) {
  const Shape& shape = mask.shape();
  const Dims strides = shape.strides();
  const std::span<const bool> holds = mask.values<bool>();
  std::vector<std::int64_t> coordinates;
  std::int64_t count = 0;
  for (std::int64_t offset = 0; offset < shape.numel(); ++offset) {
    if (!holds[offset]) continue;
    ++count;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) coordinates.push_back(offset / strides[axis] % shape[axis]);
  }
  return TensorData::from(coordinates, {count, static_cast<std::int64_t>(shape.rank())});
}

std::int64_t padding_row(std::int64_t padding_idx, std::int64_t rows) {
  require(padding_idx >= -rows && padding_idx < rows, "embedding: padding_idx is {}, but the weight has {} rows",
          padding_idx, rows);
  return padding_idx < 0 ? padding_idx + rows : padding_idx;
}

}  // namespace kiln::detail
