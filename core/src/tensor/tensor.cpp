#include "kiln/tensor/tensor.hpp"

namespace kiln::detail {

std::string tensor_text(const TensorMeta& meta, const TensorData& values) {
  if (meta.device.type == DeviceType::meta) return to_string(meta);
  return text("{}{}{}", meta, meta.shape.rank() > 1 ? ":\n" : ": ", values);
}

}  // namespace kiln::detail
