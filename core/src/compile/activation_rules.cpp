// Exporters spell GELU and SiLU in a dozen ways. Multiplied out, each is x times a gate: a sigmoid, a tanh or an erf of
// a polynomial in x. So a formula is brought into that form by algebra, and its coefficients are compared.

#include <algorithm>
#include <cmath>
#include <map>

#include "rewrite.hpp"

namespace kiln::detail {
namespace {

constexpr int deepest_formula = 10;

/// Coefficients by the powers of x and of the gate.
using Polynomial = std::map<std::pair<int, int>, double>;

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [powers, coefficient] : b) a[powers] += coefficient;
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, u] : a) {
    for (const auto& [right, v] : b) product[{left.first + right.first, left.second + right.second}] += u * v;
  }
  return product;
}

Polynomial constant_term(double value) { return {{{0, 0}, value}}; }

/// Whether they have the same terms, with coefficients that differ at most by their rounding to f32.
bool agree(const Polynomial& a, const Polynomial& b) {
  return std::ranges::equal(a, b, [](const auto& found, const auto& wanted) {
    return found.first == wanted.first && std::abs(found.second - wanted.second) <= 3e-7 * std::abs(wanted.second);
  });
}

/// Multiplies out formulas of `x` that have one gate.
class Expansion {
 public:
  explicit Expansion(const Expression& x) : x_(x) {}

  std::optional<Polynomial> of(const Expression& y, int depth = 0) {
    if (y == x_) return Polynomial{{{1, 0}, 1}};
    if (const std::optional<double> number = y.number()) return constant_term(*number);
    if (depth == deepest_formula) return std::nullopt;
    if (const auto* unary = y.as<op::Unary>()) return of_unary(unary->kind, of(y[0], depth + 1));
    const auto* binary = y.as<op::Binary>();
    const std::optional<Polynomial> a = binary != nullptr ? of(y[0], depth + 1) : std::nullopt;
    const std::optional<Polynomial> result = a ? of_binary(binary->kind, *a, y[1], depth + 1) : std::nullopt;
    // No activation needs more, and powers of powers would grow without bound.
    constexpr std::size_t most_terms = 4;
    return result && result->size() <= most_terms ? result : std::nullopt;
  }

  bool has_gate(UnaryKind kind, const Polynomial& argument) const {
    return gate_ == kind && agree(gate_argument_, argument);
  }

 private:
  std::optional<Polynomial> of_unary(UnaryKind kind, const std::optional<Polynomial>& argument) {
    if (!argument) return std::nullopt;
    if (kind == UnaryKind::neg) return *argument * constant_term(-1);
    if (gate_) return std::nullopt;
    gate_ = kind;
    gate_argument_ = *argument;
    return Polynomial{{{0, 1}, 1}};
  }

  std::optional<Polynomial> of_binary(BinaryKind kind, const Polynomial& a, const Expression& right, int depth) {
    const std::optional<double> number = right.number();
    if (kind == BinaryKind::pow && number == 2) return a * a;
    if (kind == BinaryKind::pow && number == 3) return a * a * a;
    if (kind == BinaryKind::div && number) return a * constant_term(1 / *number);
    const bool had_gate = gate_.has_value();
    const std::optional<Polynomial> b = of(right, depth);
    if (!b) return std::nullopt;
    if (kind == BinaryKind::add) return a + *b;
    if (kind == BinaryKind::sub) return a + *b * constant_term(-1);
    if (kind == BinaryKind::mul) return a * *b;
    // 1 / (1 + exp(u)) is sigmoid(-u).
    const bool is_one_plus_exp = !had_gate && gate_ == UnaryKind::exp && *b == Polynomial{{{0, 0}, 1}, {{0, 1}, 1}};
    if (kind != BinaryKind::div || !is_one_plus_exp) return std::nullopt;
    gate_ = UnaryKind::sigmoid;
    gate_argument_ = gate_argument_ * constant_term(-1);
    return a * Polynomial{{{0, 1}, 1}};
  }

  Expression x_;
  std::optional<UnaryKind> gate_;
  Polynomial gate_argument_;
};

/// The activation that `y` is of `x`, if it is one.
std::optional<graph::AnyOp> activation_of(const Expression& y, const Expression& x) {
  Expansion expansion(x);
  const std::optional<Polynomial> formula = expansion.of(y);
  if (!formula) return std::nullopt;
  const Polynomial plain{{{1, 0}, 1}};
  const Polynomial cubic{{{1, 0}, op::GeluTanh::linear}, {{3, 0}, op::GeluTanh::cubic}};
  // x gate
  if (agree(*formula, {{{1, 1}, 1}})) {
    if (expansion.has_gate(UnaryKind::sigmoid, plain)) return op::Activation{ActivationKind::silu};
    if (expansion.has_gate(UnaryKind::sigmoid, cubic)) return op::GeluTanh{};
  }
  // x (1 + gate) / 2
  if (agree(*formula, {{{1, 0}, 0.5}, {{1, 1}, 0.5}})) {
    if (expansion.has_gate(UnaryKind::erf, plain * constant_term(1 / std::numbers::sqrt2)))
      return op::Activation{ActivationKind::gelu};
    if (expansion.has_gate(UnaryKind::tanh, cubic * constant_term(0.5))) return op::GeluTanh{};
  }
  return std::nullopt;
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
  for (int depth = 0; depth < deepest_formula; ++depth) {
    if (x.as<op::Unary>() == nullptr && x.as<op::Binary>() == nullptr) break;
    x = x[0].is_constant() ? x[x.operand_count() - 1] : x[0];
    if (const std::optional<graph::AnyOp> activation = activation_of(y, x)) return y.make(*activation, {x});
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
