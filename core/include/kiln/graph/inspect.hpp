#pragma once

#include "kiln/graph/graph.hpp"

namespace kiln::graph {

/// The node's floating-point operations: two for each multiply-add of a conv or a matrix product, also within attention
/// and recurrences, and 0 for other ops.
double flops(const Graph& graph, const Graph::Node& node);

/// A table of the nodes with their shapes, FLOPs and parameter counts. Float inputs without an open size count as
/// parameters.
std::string graph_table(const Graph& graph);

/// A table of the tensors' names, dtypes, shapes and element counts.
std::string tensor_table(const StateDict& tensors);
/// The same without their values.
std::string meta_table(const Metas& tensors);

/// The graph in Graphviz's DOT language. Control inputs are dashed edges.
std::string to_dot(const Graph& graph);

}  // namespace kiln::graph

namespace kiln::detail {
double flops_of(const graph::AnyOp& op, const std::vector<TensorMeta>& operands, const Shape& output);
}
