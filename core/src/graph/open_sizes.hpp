#pragma once

#include "kiln/graph/graph.hpp"

namespace kiln::detail {

/// For each result of `op`, its marks (see `Shape`): which open input sizes each axis depends on. `operands` carry
/// their own marks.
std::vector<std::uint64_t> marks_of_results(const graph::AnyOp& op, const std::vector<TensorMeta>& operands,
                                            const std::vector<TensorDescription>& results);

}  // namespace kiln::detail
