#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "kiln/base/scalar.hpp"

/// Python's arithmetic on sizes and other plain numbers. A bool is 0 or 1.
namespace kiln::detail::pt2 {

struct NumberFunction {
  /// Its names in graphs, in SymPy's formulas and in Python's guards.
  std::array<std::string_view, 5> names;
  /// A function of two also folds more.
  std::size_t operands;
  Scalar (*compute)(std::span<const Scalar> x);

  /// Null if there is none.
  static const NumberFunction* called(std::string_view name);
  Scalar operator()(std::vector<Scalar> x) const;
};

/// Throws unless `number` is whole.
SymInt as_size(Scalar number);
bool is_nonzero(Scalar number);

}  // namespace kiln::detail::pt2
