#include "kiln/tensor/tensor.hpp"

namespace kiln::detail {

std::string tensor_text(const TensorMeta& meta, const TensorData& values) {
  if (meta.device.type == DeviceType::meta) return to_string(meta);
  return text("{}{}{}", meta, meta.shape.rank() > 1 ? ":\n" : ": ", values);
}

namespace {
thread_local int placeholder_depth = 0;
}

Placeholders::Placeholders() { ++placeholder_depth; }
Placeholders::~Placeholders() { --placeholder_depth; }
bool Placeholders::are_on() { return placeholder_depth > 0; }

}  // namespace kiln::detail
