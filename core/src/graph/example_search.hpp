#pragma once

#include "kiln/graph/graph.hpp"

namespace kiln::detail {

std::vector<std::size_t> ids_of(const std::vector<TensorDescription>& values);

/// Looks for other open sizes of `free_inputs` at which all nodes of `graph` are valid, and so is `op` on `operands`.
/// Returns the shapes and dtypes of all values there, by id. Each shape rule that it runs takes 1 from `budget`.
std::optional<std::vector<TensorMeta>> find_example(const graph::Graph& graph, std::span<const std::size_t> free_inputs,
                                                    const graph::AnyOp& op,
                                                    const std::vector<TensorDescription>& operands,
                                                    std::int64_t& budget);

}  // namespace kiln::detail
