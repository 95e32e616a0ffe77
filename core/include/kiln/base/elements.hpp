#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kiln/base/dtype.hpp"
#include "kiln/base/scalar.hpp"

/// The C++ types that store each dtype, for code that loops over host memory.
namespace kiln::detail {

using Float16 = _Float16;

class BFloat16 {
 public:
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t to_nearest_even = 0x7FFFU + ((wide >> 16U) & 1U);
    bits_ = static_cast<std::uint16_t>(std::isnan(value) ? 0x7FC0U : (wide + to_nearest_even) >> 16U);
  }
  operator float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits_) << 16U); }

 private:
  std::uint16_t bits_;
};

/// Like `static_cast`, but defined for every value: a float outside the range of i64 becomes its lowest.
template <class To, class From>
To convert_element(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<To, BFloat16> || std::is_same_v<From, BFloat16>) {
    if constexpr (std::is_same_v<To, BFloat16>)
      return BFloat16(static_cast<float>(value));
    else
      return convert_element<To>(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> && !std::is_integral_v<From>) {
    const auto wide = static_cast<double>(value);
    return static_cast<To>(std::abs(wide) < 0x1p63 ? static_cast<std::int64_t>(wide) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
T element_of(Scalar value) {
  return value.is_integer() ? convert_element<T>(value.integer()) : convert_element<T>(value.real());
}

/// Calls `work(T{})` with the C++ type `T` that stores `dtype`.
template <class Work>
decltype(auto) with_element(DType dtype, const Work& work) {
  switch (dtype) {
    case DType::f32: return work(float{});
    case DType::f64: return work(double{});
    case DType::f16: return work(Float16{});
    case DType::bf16: return work(BFloat16{});
    case DType::i64: return work(std::int64_t{});
    case DType::i32: return work(std::int32_t{});
    case DType::u8: return work(std::uint8_t{});
    case DType::boolean: break;
  }
  return work(bool{});
}

}  // namespace kiln::detail
