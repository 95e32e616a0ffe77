#pragma once

#include "step.hpp"

namespace kiln::detail::pt2 {

/// Turns the graphs of one program into blocks, and notes which operators they have.
struct Compiler {
  const kiln::pt2::Operators& own_operators;
  std::map<std::string, std::int64_t> operator_counts = {};
  std::set<std::string> missing_operators = {};
  /// Why the program can have no plan.
  std::optional<std::string_view> obstacle = {};

  /// `graph` is functional. `buffers` names some of its inputs.
  Block compile(const Graph& graph, const std::map<Slot, std::string>& buffers = {});
};

}  // namespace kiln::detail::pt2
