// Elementwise functions of two or more tensors.

#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

template <BinaryKind Kind>
Array binary(Operand a, Operand b) {
  return run(op::Binary{Kind}, Array(std::move(a)), Array(std::move(b)));
}

/// With the sign of `a`.
Array truncated_remainder(const Array& a, const Array& b) {
  if (is_float(a.dtype())) return run(op::SpecialBinary{SpecialBinaryKind::fmod}, a, b);
  return run(op::Binary{BinaryKind::remainder}, abs(a), abs(b)) * sign(a);
}

/// With the sign of `b`.
Array floored_remainder(const Array& a, const Array& b) {
  if (!is_float(a.dtype())) return run(op::Binary{BinaryKind::remainder}, a, b);
  const Array rest = truncated_remainder(a, b);
  return where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest);
}

Array floor_quotient_of(const Array& a, const Array& b) {
  if (!is_float(a.dtype())) return run(op::Binary{BinaryKind::floor_divide}, a, b);
  // `a / b` could be rounded up to the next whole number.
  const Array rest = truncated_remainder(a.detach(), b.detach());
  const Array toward_zero = round((a - rest) / b);
  return where(b == 0, floor(a / b), where((rest != 0) & ((rest < 0) != (b < 0)), toward_zero - 1, toward_zero));
}

Array quotient(Operand a, Operand b, std::optional<std::string> rounding) {
  if (!rounding) return std::move(a) / std::move(b);
  require_one_of(*rounding, {"floor", "trunc"});
  if (*rounding == "floor") return floor_quotient_of(a, b);
  return is_float(a.dtype()) ? truncated(a / b) : floor_quotient_of(abs(a), abs(b)) * sign(a) * sign(b);
}

Array power_of_number(Operand x, Scalar exponent) {
  const double e = exponent.real();
  if (e == 2) return x * x;
  if (e == 3) return x * x * x;
  if (is_float(x.dtype()) && e == 0.5) return sqrt(x);
  if (is_float(x.dtype()) && e == -0.5) return rsqrt(x);
  return power(x, number(exponent, x.dtype()));
}

Array halved(const Array& x) { return floor_quotient_of(x, x.scalar(2)); }

/// One bit at a time, since the backends have only arithmetic.
Array bitwise_and_of(const Array& left, const Array& right) {
  if (left.dtype() == DType::boolean) return left & right;
  Array a = left.cast(DType::i64);
  Array b = right.cast(DType::i64);
  constexpr int sign_bit = 63;
  Array result = where((a < 0) & (b < 0), INT64_MIN, a.scalar(0));
  for (int bit = 0; bit < sign_bit; ++bit) {
    result = result + (a % 2) * (b % 2) * (std::int64_t{1} << bit);
    a = halved(a);
    b = halved(b);
  }
  return result.cast(left.dtype());
}

Array bitwise_or_of(Promoted a, Promoted b) {
  return a.dtype() == DType::boolean ? a | b : a - bitwise_and_of(a, b) + b;
}

Array bitwise_xor_of(Promoted a, Promoted b) {
  if (a.dtype() == DType::boolean) return a != b;
  const Array shared = bitwise_and_of(a, b);
  return (a - shared) + (b - shared);
}

/// A NaN in a bound is passed on.
Array clamped_between(Operand given, std::optional<Operand> low, std::optional<Operand> high) {
  Array x = std::move(given);
  if (low) x = where((x < *low) | is_nan(*low), *low, x);
  if (high) x = where((x > *high) | is_nan(*high), *high, x);
  return x;
}

Array clamped_number(Operand x, std::optional<Scalar> low, std::optional<Scalar> high) {
  return clamped(std::move(x), low, high);
}

Array has_sign_bit(const Array& x) { return is_float(x.dtype()) ? (x < 0) | (1 / x < 0) : x.cast(DType::i64) < 0; }

void add_bitwise(OperatorTable& table) {
  table.add("bitwise_and|__and__(self, other)", [](Promoted a, Promoted b) { return bitwise_and_of(a, b); });
  table.add("bitwise_or|__or__(self, other)", bitwise_or_of);
  table.add("bitwise_xor|__xor__(self, other)", bitwise_xor_of);
  table.add("bitwise_not(self)", [](Array x) { return x.dtype() == DType::boolean ? ~x : -1 - x.cast(DType::i64); });
  table.add("bitwise_left_shift|__lshift__(self, other)",
            [](Operand a, Operand b) { return a * power(b.scalar(2), b); });
  table.add("bitwise_right_shift|__rshift__(self, other)", [](Operand a, Operand b) {
    constexpr int widest = 62;  // 2 to the next power is no i64
    const Array wide = b.cast(DType::i64);
    const Array shifted = floor_quotient_of(a.cast(DType::i64), power(wide.scalar(2), at_most(wide, widest)));
    return where(wide > widest, halved(shifted), shifted);
  });
}

}  // namespace

Array clamped(Array x, std::optional<Scalar> low, std::optional<Scalar> high) {
  if (low) x = where(x < number(*low, x.dtype()), number(*low, x.dtype()), x);
  if (high) x = where(x > number(*high, x.dtype()), number(*high, x.dtype()), x);
  return x;
}

Array power(const Array& base, const Array& exponent) {
  if (is_float(base.dtype())) return pow(base, exponent);
  // By squaring. Beyond 64, only 0, 1 and -1 have a power that fits, which depends only on whether that is odd.
  constexpr int bits = 7;
  const Array given = exponent.cast(DType::i64);
  Array rest = where((given < 0) | (given > 64), given % 2 + 64, given);
  Array square = base.cast(DType::i64);
  Array result = where((given < 0) & (abs(square) > 1), 0, square.scalar(1));
  for (int bit = 0; bit < bits; ++bit) {
    result = where(rest % 2 == 1, result * square, result);
    square = square * square;
    rest = halved(rest);
  }
  return result.cast(base.dtype());
}

Array log_add_exp(const Array& a, const Array& b) {
  const Array gap = where((a == b) & is_infinite(a), 0, a - b);
  return where(gap > 0, a, b) + log1p(exp(where(gap > 0, -gap, gap)));
}

Array x_log_y(const Array& x, const Array& y) { return x * log(where((x == 0) & (y <= 0), 1, y)); }

void add_arithmetic(OperatorTable& table) {
  table.add_linear("add(self, other, alpha=1)",
                   [](Operand a, Operand b, Scalar alpha) { return std::move(a) + scaled(std::move(b), alpha); });
  table.add_linear("sub|subtract(self, other, alpha=1)",
                   [](Operand a, Operand b, Scalar alpha) { return std::move(a) - scaled(std::move(b), alpha); });
  table.add_linear("rsub(self, other, alpha=1)",
                   [](Operand a, Operand b, Scalar alpha) { return std::move(b) - scaled(std::move(a), alpha); });
  table.add_linear("neg|negative(self)", [](Array x) { return -std::move(x); });
  table.add("mul|multiply(self, other)", binary<BinaryKind::mul>);
  table.add("div|divide|true_divide(self, other, rounding_mode=None)", quotient);
  table.add("floor_divide(self, other)", [](Operand a, Operand b) { return floor_quotient_of(a, b); });
  table.add("remainder(self, other)", [](Operand a, Operand b) { return floored_remainder(a, b); });
  table.add("fmod(self, other)", [](Operand a, Operand b) { return truncated_remainder(a, b); });
  table.add("pow|float_power(self, exponent)", power_of_number);
  table.add("pow|float_power(self, exponent)", [](Operand a, Operand b) { return power(a, b); });
  table.add("square(self, exponent=2)", power_of_number);
  table.add("ldexp(self, other)", [](Operand a, Operand b) { return a * power(b.scalar(2), b); });
  table.add("addcmul(self, tensor1, tensor2, value=1)",
            [](Operand x, Operand a, Operand b, Scalar value) { return x + scaled(a * b, value); });
  table.add("addcdiv(self, tensor1, tensor2, value=1)",
            [](Operand x, Operand a, Operand b, Scalar value) { return x + scaled(a / b, value); });
  table.add("lerp(self, end, weight)", [](Operand start, Operand end, Operand weight) {
    return where(weight < 0.5, start + (end - start) * weight, end - (end - start) * (1 - weight));
  });

  table.add("maximum|max(self, other)", binary<BinaryKind::maximum>);
  table.add("minimum|min(self, other)", binary<BinaryKind::minimum>);
  table.add("fmax(self, other)", [](Operand a, Operand b) { return where((a >= b) | is_nan(b), a, b); });
  table.add("fmin(self, other)", [](Operand a, Operand b) { return where((a <= b) | is_nan(b), a, b); });
  table.add("clamp|clip|clamp_min|clamp_max(self, min=None, max=None)", clamped_number);
  table.add("clamp|clip|clamp_min|clamp_max(self, min=None, max=None)", clamped_between);

  table.add("atan2|arctan2(self, other)",
            [](Operand y, Operand x) { return run(op::SpecialBinary{SpecialBinaryKind::atan2}, y, x); });
  table.add("hypot(self, other)", [](Operand a, Operand b) {
    const Array unit = unit_for(a, b);
    return sqrt((a / unit) * (a / unit) + (b / unit) * (b / unit)) * unit;
  });
  table.add("signbit(self)", has_sign_bit);
  table.add("copysign(self, other)", [](Operand a, Operand b) { return where(has_sign_bit(b), -abs(a), abs(a)); });
  table.add("heaviside(self, values)",
            [](Operand x, Operand at_zero) { return where(x == 0, at_zero, (x > 0).cast(x.dtype())); });
  table.add("logaddexp(self, other)", [](Operand a, Operand b) { return log_add_exp(a, b); });
  table.add("logaddexp2(self, other)", [](Operand a, Operand b) {
    return log_add_exp(a * std::numbers::ln2, b * std::numbers::ln2) / std::numbers::ln2;
  });
  table.add("xlogy|special_xlogy(self, other)", [](Operand x, Operand y) { return x_log_y(x, y); });
  table.add("special_xlog1py(self, other)",
            [](Operand x, Operand y) { return x * log1p(where((x == 0) & (y <= -1), 0, y)); });
  add_bitwise(table);
}

}  // namespace kiln::detail::pt2
