#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "kiln/base/tensor_data.hpp"

namespace kiln::detail {

static_assert(std::endian::native == std::endian::little, "the file readers assume a little-endian processor");

inline std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) value = value << 8U | static_cast<unsigned char>(bytes[i]);
  return value;
}

inline std::uint64_t big_endian(std::string_view bytes) {
  return little_endian(std::string(bytes.rbegin(), bytes.rend()));
}

inline std::string little_endian_bytes(std::uint64_t value, std::size_t count) {
  return {std::bit_cast<std::array<char, 8>>(value).data(), count};
}

/// How a file stores one number.
struct StoredType {
  /// NumPy's letters: 'f', 'i', 'u' and 'b'; also 'B' for bfloat16.
  char kind = 'f';
  std::size_t size = 4;
  bool is_big_endian = false;

  /// The dtype that holds every such number. Throws if there is none.
  DType dtype() const;
  /// Converts `raw`, the stored bytes as u8, to a tensor of `dtype()` and `shape`.
  TensorData decode(TensorData raw, const Shape& shape) const;
};

}  // namespace kiln::detail
