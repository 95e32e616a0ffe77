#pragma once

#include "kiln/base/open_sizes.hpp"
#include "kiln/graph/any_op.hpp"

namespace kiln::detail {

/// Gives a graph's open sizes values. Those are open themselves if another graph is being recorded.
class SizeBinding {
 public:
  using Values = std::map<std::string, SymInt>;

  SizeBinding(const OpenSizes& sizes, Values values);
  SizeBinding(const SizeBinding&) = delete;
  SizeBinding& operator=(const SizeBinding&) = delete;

  /// The first of the graph's conditions that fails. The recording, if there is one, takes over those that hold.
  std::optional<SizeCondition> unmet_condition();
  /// `op` with values in the place of its formulas.
  graph::AnyOp bound(const graph::AnyOp& op);
  /// As in "batch = 2, length = 9".
  std::string values_text() const;

 private:
  const OpenSizes& sizes_;
  Values values_;
  SizeEvaluator<SymInt> evaluate_;
  std::unordered_map<FormulaId, SymInt> known_;
};

}  // namespace kiln::detail
