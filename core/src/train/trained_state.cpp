#include "kiln/train/trained_state.hpp"

namespace kiln::detail {

std::uint64_t mixed_into(std::uint64_t sum, const TensorData& data) {
  for (const std::byte byte : data.bytes()) sum = Generator::stream(sum, std::to_integer<std::uint64_t>(byte)).state();
  return sum;
}

io::StoredTensor unrounded_matrix(const io::StoredTensors& unrounded, const std::string& name, const Shape& shape) {
  const auto found = unrounded.tensors.find(name);
  require(found != unrounded.tensors.end() && found->second.meta.shape == shape,
          "the unrounded weights have no '{}' of the shape {}", name, shape);
  return {{shape, DType::f32}, [read = found->second.read_elements](std::int64_t first, std::int64_t count) {
            return read(first, count).cast(DType::f32);
          }};
}

}  // namespace kiln::detail
