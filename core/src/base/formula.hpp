#pragma once

#include "kiln/base/open_sizes.hpp"

/// Arithmetic on sums of products. Each function gives nothing where the result would be too large or too long.
namespace kiln::detail::formula {

Formula constant(std::int64_t number);
/// Nothing unless it is a constant.
std::optional<std::int64_t> number_of(const Formula& formula);

/// a + factor * b.
std::optional<Formula> sum(const Formula& a, const Formula& b, std::int64_t factor = 1);
std::optional<Formula> product(const Formula& a, const Formula& b);
/// Nothing unless `b` divides `a`, whatever their parts are.
std::optional<Formula> exact_quotient(Formula a, const Formula& b);

/// A formula as `scale * core + offset`.
struct Normalized {
  explicit Normalized(Formula formula);

  /// It has no constant term and no common factor, and its first term is positive.
  Formula core;
  std::int64_t scale = 0;
  std::int64_t offset = 0;
};

}  // namespace kiln::detail::formula
