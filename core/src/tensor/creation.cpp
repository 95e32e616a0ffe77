#include "kiln/tensor/creation.hpp"

#include <cmath>

namespace kiln::detail {

TensorData linspace_data(double first, double last, std::int64_t count) {
  require(count >= 0, "linspace: the count {} is negative", count);
  TensorData data = TensorData::allocate({count}, DType::f64);
  double i = 0;
  for (double& value : data.mutable_values<double>())
    value = count == 1 ? first : std::lerp(first, last, i++ / static_cast<double>(count - 1));
  return data;
}

}  // namespace kiln::detail
