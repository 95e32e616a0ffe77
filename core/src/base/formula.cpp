#include "formula.hpp"

#include <algorithm>
#include <numeric>

namespace kiln::detail::formula {
namespace {

constexpr std::size_t most_terms = 64;
constexpr std::size_t most_factors = 32;
/// Up to here, a sum or a negation cannot overflow.
constexpr std::int64_t largest_coefficient = std::int64_t{1} << 61;

bool add_term(Formula& formula, const std::vector<std::size_t>& factors, std::int64_t a, std::int64_t b) {
  std::int64_t& coefficient = formula[factors];
  std::int64_t added = 0;
  if (__builtin_mul_overflow(a, b, &added) || __builtin_add_overflow(coefficient, added, &coefficient)) return false;
  const bool is_small = coefficient >= -largest_coefficient && coefficient <= largest_coefficient;
  if (coefficient == 0) formula.erase(factors);
  return is_small && formula.size() <= most_terms && factors.size() <= most_factors;
}

}  // namespace

Formula constant(std::int64_t number) { return number == 0 ? Formula() : Formula{{{}, number}}; }

std::optional<std::int64_t> number_of(const Formula& formula) {
  if (formula.empty()) return 0;
  return formula.rbegin()->first.empty() ? std::optional(formula.rbegin()->second) : std::nullopt;
}

std::optional<Formula> sum(const Formula& a, const Formula& b, std::int64_t factor) {
  // `a` is added too, so that its own coefficients are checked.
  Formula total;
  for (const auto& [operand, scale] : {std::pair<const Formula*, std::int64_t>(&a, 1), {&b, factor}}) {
    for (const auto& [factors, coefficient] : *operand) {
      if (!add_term(total, factors, coefficient, scale)) return std::nullopt;
    }
  }
  return total;
}

std::optional<Formula> product(const Formula& a, const Formula& b) {
  Formula total;
  for (const auto& [left, u] : a) {
    for (const auto& [right, v] : b) {
      std::vector<std::size_t> factors;
      std::ranges::merge(left, right, std::back_inserter(factors), std::greater());
      if (!add_term(total, factors, u, v)) return std::nullopt;
    }
  }
  return total;
}

// Long division: each round removes the first term of what is left.
std::optional<Formula> exact_quotient(Formula a, const Formula& b) {
  if (b.empty()) return std::nullopt;
  const auto& [divisor_factors, divisor] = *b.rbegin();
  Formula quotient;
  while (!a.empty()) {
    const auto& [factors, coefficient] = *a.rbegin();
    if (!std::ranges::includes(factors, divisor_factors, std::greater()) || coefficient == INT64_MIN ||
        coefficient % divisor != 0)
      return std::nullopt;
    std::vector<std::size_t> others;
    std::ranges::set_difference(factors, divisor_factors, std::back_inserter(others), std::greater());
    const std::optional<Formula> taken = product({{others, coefficient / divisor}}, b);
    if (!taken || !add_term(quotient, others, coefficient / divisor, 1)) return std::nullopt;
    std::optional<Formula> rest = sum(a, *taken, -1);
    if (!rest) return std::nullopt;
    a = std::move(*rest);
  }
  return quotient;
}

Normalized::Normalized(Formula formula) : core(std::move(formula)) {
  if (const auto constant_term = core.extract(std::vector<std::size_t>())) offset = constant_term.mapped();
  for (const auto& [factors, coefficient] : core) scale = std::gcd(scale, coefficient);
  if (!core.empty() && core.rbegin()->second < 0) scale = -scale;
  for (auto& [factors, coefficient] : core) coefficient /= scale;
}

}  // namespace kiln::detail::formula
