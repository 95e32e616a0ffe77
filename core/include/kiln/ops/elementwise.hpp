#pragma once

#include "kiln/ops/op.hpp"

namespace kiln {

/// The functions of `op::Unary`. `neg`, `abs` and `sign` take floats and integers, `logical_not` takes bools, and the
/// rest take floats. `round` rounds half to even.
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

/// The functions of `op::Binary`. `div` and `pow` take only floats, `floor_divide` and `remainder` only integers, and
/// the logical ones only bools.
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

/// The comparisons of `op::Compare`, named as in PyTorch.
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

/// An elementwise function of one tensor, such as `torch.exp`.
struct Unary {
  static constexpr std::string_view name = "unary";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  UnaryKind kind = UnaryKind::neg;  ///< Which function.

  TensorMeta infer(const TensorMeta& x) const;
};

/// An elementwise function of two tensors of one dtype, which broadcast. `maximum` and `minimum` propagate NaN.
struct Binary {
  static constexpr std::string_view name = "binary";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  BinaryKind kind = BinaryKind::add;  ///< Which function.

  TensorMeta infer(const TensorMeta& a, const TensorMeta& b) const;
};

/// Compares two tensors of one dtype, which broadcast, and gives bools.
struct Compare {
  static constexpr std::string_view name = "compare";
  static constexpr Gradient gradient = Gradient::none;
  static constexpr bool named_by_kind = true;
  CompareKind kind = CompareKind::eq;  ///< Which comparison.

  TensorMeta infer(const TensorMeta& a, const TensorMeta& b) const;
};

/// `a` where `condition` holds, else `b`, like `torch.where`. All three broadcast.
struct Where {
  static constexpr std::string_view name = "where";
  static constexpr Gradient gradient = Gradient::rule;

  static TensorMeta infer(const TensorMeta& condition, const TensorMeta& a, const TensorMeta& b);
};

/// `a + scale * b` in one pass, for floats of one shape, like `torch.add(a, b, alpha=scale)`.
struct AddScaled {
  static constexpr std::string_view name = "add_scaled";
  static constexpr Gradient gradient = Gradient::decompose;
  double scale = 1;  ///< The factor on `b`.

  static TensorMeta infer(const TensorMeta& a, const TensorMeta& b);

  template <class B>
  Result<B, AddScaled> decompose(Value<B> a, Value<B> b) const {
    return std::move(a) + std::move(b) * scale;
  }
};

}  // namespace op
}  // namespace kiln
