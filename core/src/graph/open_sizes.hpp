#pragma once

#include "kiln/graph/graph.hpp"

namespace kiln::detail {

/// The marks (see `Shape`) of each result of `op`: which open input sizes each of its axes follows. `operands` carry
/// their own marks.
std::vector<std::uint64_t> marks_of_results(const graph::AnyOp& op, const std::vector<TensorMeta>& operands,
                                            const std::vector<TensorDescription>& results);

}  // namespace kiln::detail
