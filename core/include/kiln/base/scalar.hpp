#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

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

  /// Whether it was made from an integer type. `Scalar(2.0)` was not.
  constexpr bool is_integer() const { return is_integer_; }
  /// The value as a double.
  constexpr double real() const { return is_integer_ ? static_cast<double>(bits_) : std::bit_cast<double>(bits_); }
  /// The value as an integer. It must be a whole number within the range of i64.
  constexpr std::int64_t integer() const { return is_integer_ ? bits_ : static_cast<std::int64_t>(real()); }

  /// NaN equals itself here, so that an op that holds one equals its copy.
  friend constexpr bool operator==(Scalar a, Scalar b) {
    return a.is_integer_ == b.is_integer_ && (a.bits_ == b.bits_ || (a.is_nan() && b.is_nan()));
  }

 private:
  constexpr bool is_nan() const { return __builtin_isnan(real()) != 0; }

  std::int64_t bits_ = 0;
  bool is_integer_ = true;
};

}  // namespace kiln
