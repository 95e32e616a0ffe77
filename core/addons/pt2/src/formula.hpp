#pragma once

#include <map>
#include <set>

#include "numbers.hpp"

namespace kiln::detail::pt2 {

/// A size as SymPy prints it, `Add(Symbol('s0'), Integer(1))`, or a guard in Python, `L['x'].size()[0] % 2 == 0`. It is
/// parsed into arithmetic on named numbers, and is never run as code.
struct SizeFormula {
  using Known = std::map<std::string, Scalar>;

  /// Nothing if `text` is more than such arithmetic.
  static std::optional<SizeFormula> parse(std::string_view text);
  /// The name of size `axis` of an input.
  static std::string name_of_size(std::string_view input, std::size_t axis);

  std::set<std::string> names() const;
  /// All its names must be `known`.
  Scalar evaluate(const Known& known) const;

  /// It is a call, a name or a number.
  const NumberFunction* function = nullptr;
  std::vector<SizeFormula> operands = {};
  std::string name = {};
  Scalar number = {};
};

}  // namespace kiln::detail::pt2
