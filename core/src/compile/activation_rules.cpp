// Exporters spell GELU in a dozen ways. So a small formula of one tensor is recognised by its values, not by its form.
// It may hold only analytic functions, which cannot agree at all the probes and differ much in between.

#include <algorithm>
#include <cmath>

#include "rewrite.hpp"

namespace kiln::detail {
namespace {

constexpr auto probes = std::to_array<double>(
    {-1e6, -300, -30, -7, -4, -2.5, -1.7, -1, -0.5, -0.1, -1e-3, 1e-3, 0.1, 0.5, 1, 1.7, 2.5, 4, 7, 30, 300, 1e6});
using Curve = std::array<double, probes.size()>;
constexpr int deepest_formula = 10;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// The function of the term's operands, or null if it is not analytic. One of one operand ignores the second.
using Analytic = double (*)(double, double);
Analytic analytic_function(const Expression& y) {
  if (y.is(BinaryKind::add)) return [](double a, double b) { return a + b; };
  if (y.is(BinaryKind::sub)) return [](double a, double b) { return a - b; };
  if (y.is(BinaryKind::mul)) return [](double a, double b) { return a * b; };
  if (y.is(BinaryKind::div)) return [](double a, double b) { return a / b; };
  if (y.is(BinaryKind::pow)) return [](double a, double b) { return b == 2 || b == 3 ? std::pow(a, b) : NAN; };
  if (y.is(UnaryKind::neg)) return [](double a, double) { return -a; };
  if (y.is(UnaryKind::exp)) return [](double a, double) { return std::exp(a); };
  if (y.is(UnaryKind::erf)) return [](double a, double) { return std::erf(a); };
  if (y.is(UnaryKind::tanh)) return [](double a, double) { return std::tanh(a); };
  if (y.is(UnaryKind::sigmoid)) return [](double a, double) { return logistic(a); };
  return nullptr;
}

/// `y` at the probes, if it is a function of `x` alone.
std::optional<Curve> curve_of(const Expression& y, const Expression& x, int depth = 0) {
  if (y == x) return probes;
  Curve curve;
  if (const std::optional<double> number = y.number()) {
    curve.fill(*number);
    return curve;
  }
  const Analytic function = analytic_function(y);
  if (function == nullptr || depth == deepest_formula) return std::nullopt;
  const std::optional<Curve> a = curve_of(y[0], x, depth + 1);
  const std::optional<Curve> b = a && y.operand_count() > 1 ? curve_of(y[1], x, depth + 1) : a;
  if (!a || !b) return std::nullopt;
  std::ranges::transform(*a, *b, curve.begin(), function);
  return curve;
}

/// The tolerance allows for constants that were rounded to f32.
bool follows(const Curve& curve, double (*function)(double)) {
  return std::ranges::equal(curve, probes,
                            [&](double y, double x) { return std::abs(y - function(x)) <= 3e-7 * std::abs(x); });
}

/// `where(x < bound, bound, x)` or the same from above, as `clamp` and ONNX's `Clip` have it, or a maximum or minimum.
std::optional<std::pair<Expression, double>> bounded(const Expression& y, bool from_below) {
  for (const auto& [x, bound] : y.either_way(from_below ? BinaryKind::maximum : BinaryKind::minimum)) {
    if (const std::optional<double> number = bound.number()) return std::pair(x, *number);
  }
  if (y.as<op::Where>() == nullptr || (!y[0].is(CompareKind::lt) && !y[0].is(CompareKind::gt))) return std::nullopt;
  const std::size_t place_of_x = y[0].is(CompareKind::lt) == from_below ? 0 : 1;
  const std::optional<double> bound = y[1].number();
  if (!bound || y[0][place_of_x] != y[2] || y[0][1 - place_of_x].number() != bound) return std::nullopt;
  return std::pair(y[2], *bound);
}

}  // namespace

Replacement as_activation(const Expression& y) {
  if (!y.is(BinaryKind::mul) && !y.is(BinaryKind::div)) return std::nullopt;
  // If there is an argument, every path that avoids constants leads to it.
  Expression x = y;
  for (int depth = 0; depth < deepest_formula && analytic_function(x) != nullptr; ++depth) {
    x = x[0].is_constant() ? x[x.operand_count() - 1] : x[0];
    const std::optional<Curve> curve = curve_of(y, x);
    if (!curve) continue;
    if (follows(*curve, [](double v) { return v * logistic(v); }))
      return y.make(op::Activation{ActivationKind::silu}, {x});
    if (follows(*curve, [](double v) { return v * (1 + std::erf(v / std::numbers::sqrt2)) / 2; }))
      return y.make(op::Activation{ActivationKind::gelu}, {x});
    if (follows(*curve,
                [](double v) { return v * logistic(v * (op::GeluTanh::linear + op::GeluTanh::cubic * v * v)); }))
      return y.make(op::GeluTanh{}, {x});
  }
  return std::nullopt;
}

Replacement as_hardtanh(const Expression& y) {
  const auto upper = bounded(y, false);
  const auto lower = upper ? bounded(upper->first, true) : std::nullopt;
  if (!upper || !lower || !(lower->second <= upper->second)) return std::nullopt;
  return y.make(op::Hardtanh{lower->second, upper->second}, {lower->first});
}

}  // namespace kiln::detail
