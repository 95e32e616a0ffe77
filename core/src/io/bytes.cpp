#include "kiln/io/bytes.hpp"

#include <cstring>
#include <utility>

namespace kiln::detail {

DType StoredType::dtype() const {
  if (kind == 'f' && size >= 2 && size <= 8 && std::has_single_bit(size))
    return size == 2 ? DType::f16 : size == 4 ? DType::f32 : DType::f64;
  if (kind == 'B' && size == 2) return DType::bf16;
  if (kind == 'b' && size == 1) return DType::boolean;
  require((kind == 'i' || kind == 'u') && size <= 8 && std::has_single_bit(size),
          "numbers of kind '{}' with {} bytes are not supported", kind, size);
  if (kind == 'u' && size == 1) return DType::u8;
  return size < 4 || (size == 4 && kind == 'i') ? DType::i32 : DType::i64;
}

TensorData StoredType::decode(TensorData raw, const Shape& shape) const {
  const std::span<std::byte> bytes = raw.mutable_bytes();
  for (std::size_t at = 0; is_big_endian && at < bytes.size(); at += size)
    std::ranges::reverse(bytes.subspan(at, size));
  if (kind == 'b') return raw.cast(DType::boolean).reshape(shape);
  if (size == size_of(dtype()) && !(kind == 'u' && size == 8)) return raw.reinterpret(shape, dtype());

  TensorData wide = TensorData::allocate(shape, DType::i64);
  const std::byte* next = bytes.data();
  const std::size_t unused_bits = 64 - 8 * size;
  for (std::int64_t& value : wide.mutable_values<std::int64_t>()) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, std::exchange(next, next + size), size);
    value =
        kind == 'i' ? static_cast<std::int64_t>(bits << unused_bits) >> unused_bits : static_cast<std::int64_t>(bits);
    require(kind == 'i' || value >= 0, "the number {} does not fit in i64", bits);
  }
  return wide.cast(dtype());
}

}  // namespace kiln::detail
