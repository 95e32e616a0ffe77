#include "kiln/tensor/creation.hpp"

#include <cmath>

namespace kiln::detail {

TensorData arange_data(std::int64_t start, std::int64_t stop, std::int64_t step) {
  require(step != 0, "arange: the step is 0");
  std::int64_t distance = 0;
  require(!__builtin_sub_overflow(stop, start, &distance) && distance != INT64_MIN, "arange: {} to {} is too far",
          start, stop);
  const bool is_empty = distance == 0 || (distance > 0) != (step > 0);
  TensorData data = TensorData::allocate({is_empty ? 0 : distance / step + (distance % step != 0 ? 1 : 0)}, DType::i64);
  std::int64_t i = 0;
  for (std::int64_t& value : data.mutable_values<std::int64_t>()) value = start + step * i++;
  return data;
}

TensorData linspace_data(double first, double last, std::int64_t count) {
  require(count >= 0, "linspace: the count {} is negative", count);
  TensorData data = TensorData::allocate({count}, DType::f64);
  double i = 0;
  for (double& value : data.mutable_values<double>())
    value = count == 1 ? first : std::lerp(first, last, i++ / static_cast<double>(count - 1));
  return data;
}

}  // namespace kiln::detail
