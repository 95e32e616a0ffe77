#pragma once

#include <concepts>
#include <cstdint>

#include "kiln/base/named_enum.hpp"

namespace kiln {

/// The type of a tensor's elements, like `torch.dtype`.
enum class DType : std::uint8_t { f32, f64, f16, bf16, i64, i32, u8, boolean };

namespace detail {

enum class DTypeClass : std::uint8_t { floating, integer, boolean };

struct DTypeFacts {
  DType dtype;
  std::string_view name;
  DTypeClass kind;
  std::size_t bytes;
  /// Including the implicit leading bit. 0 unless it is a float.
  int significand_bits;
  /// The largest finite value. 0 unless it is a float.
  double largest;
  /// Its `descr` in a .npy file; empty if NumPy has no such type.
  std::string_view numpy;
  std::string_view safetensors;
};

/// All that Kiln knows of each dtype. A new dtype gets its enumerator and its row at the end.
// clang-format off
inline constexpr std::array dtype_table{
    DTypeFacts{DType::f32,     "f32",  DTypeClass::floating, 4, 24, 0x1.fffffep127,         "<f4", "F32"},
    DTypeFacts{DType::f64,     "f64",  DTypeClass::floating, 8, 53, 0x1.fffffffffffffp1023, "<f8", "F64"},
    DTypeFacts{DType::f16,     "f16",  DTypeClass::floating, 2, 11, 65504,                  "<f2", "F16"},
    DTypeFacts{DType::bf16,    "bf16", DTypeClass::floating, 2,  8, 0x1.fep127,             "",    "BF16"},
    DTypeFacts{DType::i64,     "i64",  DTypeClass::integer,  8,  0, 0,                      "<i8", "I64"},
    DTypeFacts{DType::i32,     "i32",  DTypeClass::integer,  4,  0, 0,                      "<i4", "I32"},
    DTypeFacts{DType::u8,      "u8",   DTypeClass::integer,  1,  0, 0,                      "|u1", "U8"},
    DTypeFacts{DType::boolean, "bool", DTypeClass::boolean,  1,  0, 0,                      "|b1", "BOOL"}};
// clang-format on

constexpr const DTypeFacts& facts_of(DType dtype) { return dtype_table[static_cast<std::size_t>(dtype)]; }

static_assert(
    [] {
      for (const DTypeFacts& row : dtype_table) {
        if (&facts_of(row.dtype) != &row) return false;
      }
      return true;
    }(),
    "each dtype's row must stand at its enumerator's value");

}  // namespace detail

constexpr auto names_of(DType) {
  std::array<std::string_view, detail::dtype_table.size()> all;
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = detail::dtype_table[i].name;
  return all;
}

/// Whether `dtype` is f32, f64, f16 or bf16.
constexpr bool is_float(DType dtype) { return detail::facts_of(dtype).kind == detail::DTypeClass::floating; }
/// Whether `dtype` is i64, i32 or u8. Bool does not count.
constexpr bool is_integer(DType dtype) { return detail::facts_of(dtype).kind == detail::DTypeClass::integer; }

/// The bytes that one element takes.
constexpr std::size_t size_of(DType dtype) { return detail::facts_of(dtype).bytes; }
/// Whether `dtype` is f16 or bf16.
constexpr bool is_half_width(DType dtype) { return is_float(dtype) && size_of(dtype) == 2; }

/// The dtype for summing `dtype`: f32 for 16-bit floats, which would overflow or lose small terms; i64 for non-floats.
constexpr DType accumulator_of(DType dtype) {
  if (!is_float(dtype)) return DType::i64;
  return dtype == DType::f64 ? DType::f64 : DType::f32;
}

/// A C++ type that has a `DType` of its own. The 16-bit floats have none.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int64_t> ||
                  std::same_as<T, std::int32_t> || std::same_as<T, std::uint8_t> || std::same_as<T, bool>;

/// The dtype whose elements are stored as `T`.
template <Element T>
inline constexpr DType dtype_of = std::same_as<T, float>          ? DType::f32
                                  : std::same_as<T, double>       ? DType::f64
                                  : std::same_as<T, std::int64_t> ? DType::i64
                                  : std::same_as<T, std::int32_t> ? DType::i32
                                  : std::same_as<T, std::uint8_t> ? DType::u8
                                                                  : DType::boolean;

}  // namespace kiln
