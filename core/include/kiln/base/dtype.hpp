#pragma once

#include <concepts>
#include <cstdint>

#include "kiln/base/named_enum.hpp"

namespace kiln {

enum class DType : std::uint8_t { f32, f64, f16, bf16, i64, i32, u8, boolean };
constexpr auto names_of(DType) { return names("f32", "f64", "f16", "bf16", "i64", "i32", "u8", "bool"); }

constexpr bool is_float(DType dtype) { return dtype <= DType::bf16; }
constexpr bool is_half_width(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }

/// The bytes that one element takes.
constexpr std::size_t size_of(DType dtype) {
  return std::array<std::size_t, 8>{4, 8, 2, 2, 8, 4, 1, 1}[static_cast<std::size_t>(dtype)];
}

/// The dtype in which sums of `dtype` are formed: 16-bit floats would overflow or stall.
constexpr DType accumulator_of(DType dtype) {
  if (!is_float(dtype)) return DType::i64;
  return dtype == DType::f64 ? DType::f64 : DType::f32;
}

/// A C++ type that is stored as it is.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int64_t> ||
                  std::same_as<T, std::int32_t> || std::same_as<T, std::uint8_t> || std::same_as<T, bool>;

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, float>          ? DType::f32
                                  : std::same_as<T, double>       ? DType::f64
                                  : std::same_as<T, std::int64_t> ? DType::i64
                                  : std::same_as<T, std::int32_t> ? DType::i32
                                  : std::same_as<T, std::uint8_t> ? DType::u8
                                                                  : DType::boolean;

}  // namespace kiln
