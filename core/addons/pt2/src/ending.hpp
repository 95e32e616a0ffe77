#pragma once

#include "graph.hpp"
#include "kiln/graph/port.hpp"

namespace kiln::detail::pt2 {

/// What stands between a graph's scores and its first output.
struct Tail {
  explicit Tail(const Graph& graph);

  Slot scores;
  /// The result of its softmax or sigmoid.
  Slot activation = no_slot;
  graph::Ending ending = graph::Ending::logits;
};

}  // namespace kiln::detail::pt2
