#pragma once

#include "kiln/ops/op.hpp"

namespace kiln {

/// `neg`, `abs` and `sign` take integers too, `logical_not` takes bools, and the rest take floats. `round` goes to the
/// even neighbour at a half.
enum class UnaryKind : std::uint8_t {
  logical_not,
  neg,
  abs,
  sign,
  exp,
  expm1,
  log,
  log1p,
  sqrt,
  rsqrt,
  sin,
  cos,
  tan,
  tanh,
  sigmoid,
  erf,
  floor,
  ceil,
  round
};
constexpr auto names_of(UnaryKind) {
  return names("logical_not", "neg", "abs", "sign", "exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "sin", "cos",
               "tan", "tanh", "sigmoid", "erf", "floor", "ceil", "round");
}

/// `div` and `pow` are for floats, `floor_divide` and `remainder` for integers, and the logical ones for bools.
enum class BinaryKind : std::uint8_t {
  add,
  sub,
  mul,
  maximum,
  minimum,
  div,
  pow,
  floor_divide,
  remainder,
  logical_and,
  logical_or
};
constexpr auto names_of(BinaryKind) {
  return names("add", "sub", "mul", "maximum", "minimum", "div", "pow", "floor_divide", "remainder", "logical_and",
               "logical_or");
}

enum class CompareKind : std::uint8_t { eq, ne, lt, le, gt, ge };
constexpr auto names_of(CompareKind) { return names("eq", "ne", "lt", "le", "gt", "ge"); }

namespace detail {

constexpr bool takes_integers(UnaryKind kind) {
  return kind == UnaryKind::neg || kind == UnaryKind::abs || kind == UnaryKind::sign;
}
constexpr bool is_integer_division(BinaryKind kind) {
  return kind == BinaryKind::floor_divide || kind == BinaryKind::remainder;
}

}  // namespace detail

namespace op {

struct Unary {
  static constexpr std::string_view name = "unary";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  UnaryKind kind = UnaryKind::neg;

  TensorMeta infer(const TensorMeta& x) const;
};

/// Broadcasts its operands, which have one dtype. `maximum` and `minimum` pass NaN on.
struct Binary {
  static constexpr std::string_view name = "binary";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  BinaryKind kind = BinaryKind::add;

  TensorMeta infer(const TensorMeta& a, const TensorMeta& b) const;
};

struct Compare {
  static constexpr std::string_view name = "compare";
  static constexpr Gradient gradient = Gradient::none;
  static constexpr bool named_by_kind = true;
  CompareKind kind = CompareKind::eq;

  TensorMeta infer(const TensorMeta& a, const TensorMeta& b) const;
};

/// `a` where `condition` holds, else `b`. All three broadcast.
struct Where {
  static constexpr std::string_view name = "where";
  static constexpr Gradient gradient = Gradient::rule;

  static TensorMeta infer(const TensorMeta& condition, const TensorMeta& a, const TensorMeta& b);
};

/// `a + scale * b` in one pass, for floats of one shape.
struct AddScaled {
  static constexpr std::string_view name = "add_scaled";
  static constexpr Gradient gradient = Gradient::decompose;
  double scale = 1;

  static TensorMeta infer(const TensorMeta& a, const TensorMeta& b);

  template <class B>
  Result<B, AddScaled> decompose(Value<B> a, Value<B> b) const {
    return std::move(a) + std::move(b) * scale;
  }
};

}  // namespace op
}  // namespace kiln
