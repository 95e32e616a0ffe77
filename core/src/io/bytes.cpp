#include "kiln/io/bytes.hpp"

#include <cstring>

namespace kiln::detail {
namespace {

template <class Stored, class Wide>
TensorData widened(std::span<const std::byte> bytes, const Shape& shape) {
  TensorData result = TensorData::allocate(shape, dtype_of<Wide>);
  const std::span<Wide> values = result.mutable_values<Wide>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored value = 0;
    std::memcpy(&value, &bytes[i * sizeof(value)], sizeof(value));
    values[i] = Wide{value};
  }
  return result;
}

}  // namespace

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

  if (kind == 'i')
    return size == 1 ? widened<std::int8_t, std::int32_t>(bytes, shape)
                     : widened<std::int16_t, std::int32_t>(bytes, shape);
  if (size == 2) return widened<std::uint16_t, std::int32_t>(bytes, shape);
  if (size == 4) return widened<std::uint32_t, std::int64_t>(bytes, shape);
  TensorData result = raw.reinterpret(shape, DType::i64);
  for (const std::int64_t value : result.values<std::int64_t>())
    require(value >= 0, "the number {} does not fit in i64", static_cast<std::uint64_t>(value));
  return result;
}

}  // namespace kiln::detail
