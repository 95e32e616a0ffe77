#include "kiln/train/trained_state.hpp"

std::uint64_t kiln::detail::mixed_into(std::uint64_t sum, const TensorData& data) {
  for (const std::byte byte : data.bytes()) sum = Generator::stream(sum, std::to_integer<std::uint64_t>(byte)).state();
  return sum;
}
