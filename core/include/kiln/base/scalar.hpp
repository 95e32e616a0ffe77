#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

#include "kiln/base/sym_int.hpp"

namespace kiln {

/// One number. An integer keeps all its 64 bits, which a double would not.
class Scalar {
 public:
  constexpr Scalar() = default;
  /// From an integer or a bool.
  template <std::integral T>
  constexpr Scalar(T value) : bits_(static_cast<std::int64_t>(value)) {}
  /// From a floating-point number.
  template <std::floating_point T>
  constexpr Scalar(T value) : bits_(std::bit_cast<std::int64_t>(static_cast<double>(value))), is_integer_(false) {}
  /// From a size, which stays open until the value is read.
  constexpr Scalar(SymInt size) : bits_(size.example()), formula_(size.formula()) {}

  /// Whether it was made from an integer type. `Scalar(2.0)` was not.
  constexpr bool is_integer() const { return is_integer_; }
  /// The value as a double.
  constexpr double real() const { return is_integer_ ? static_cast<double>(size()) : std::bit_cast<double>(bits_); }
  /// The value as an integer. It must be a whole number within the range of i64.
  constexpr std::int64_t integer() const {
    return is_integer_ ? static_cast<std::int64_t>(size()) : static_cast<std::int64_t>(real());
  }

  /// Whether it is an open size.
  constexpr bool is_open() const { return formula_ != 0; }
  /// The value as a size, which stays open if it is. It must be `is_integer`.
  constexpr SymInt size() const { return SymInt::with_formula(bits_, formula_); }
  /// As `SymInt::example`.
  constexpr Scalar example() const { return is_open() ? Scalar(bits_) : *this; }

  /// NaN equals itself here, so that an op that holds one equals its copy.
  friend constexpr bool operator==(Scalar a, Scalar b) {
    if (a.is_integer_ || b.is_integer_) return a.is_integer_ == b.is_integer_ && a.size() == b.size();
    return a.bits_ == b.bits_ || (a.is_nan() && b.is_nan());
  }

 private:
  constexpr bool is_nan() const { return __builtin_isnan(real()) != 0; }

  std::int64_t bits_ = 0;
  detail::FormulaId formula_ = 0;
  bool is_integer_ = true;
};

}  // namespace kiln
