#pragma once

#include "formula.hpp"
#include "graph.hpp"

namespace kiln::detail::pt2 {

/// The sizes at which a program does what its module did. The export took each branch on a size just one way, so any
/// other size could give a wrong result.
class SizeRules {
 public:
  SizeRules() = default;
  /// `model` is the content of model.json.
  SizeRules(const Json& model, const std::vector<Recorded>& inputs);

  /// Throws, and names the rule, unless the inputs' sizes and numbers keep them all. `values` has each size, under
  /// `SizeFormula::name_of_size`, and each number.
  void check(SizeFormula::Known values) const;

 private:
  /// An open size of an input, or an input that is a number.
  struct Open {
    std::string name;
    /// As in "size 0 of the input 'x'".
    std::string described;
    std::int64_t example;
    std::optional<SizeFormula> formula;
  };
  struct Range {
    std::optional<std::int64_t> least;
    std::optional<std::int64_t> most;
  };

  void add_guard(const std::string& guard, const SizeFormula::Known& examples);
  void check_open(const Open& open, SizeFormula::Known& values) const;

  std::vector<Open> open_;
  /// Of the symbols.
  std::map<std::string, Range> ranges_;
  std::vector<std::pair<std::string, SizeFormula>> guards_;
  /// With a rule that Kiln cannot read, only the sizes of the export are known to be right.
  std::optional<std::string> unread_;
};

}  // namespace kiln::detail::pt2
