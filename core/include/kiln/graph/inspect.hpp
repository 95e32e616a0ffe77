#pragma once

#include "kiln/graph/graph.hpp"

namespace kiln::graph {

/// Two for each multiply-add of a conv or a matrix product. Other ops count as 0.
double flops(const Graph& graph, const Graph::Node& node);

/// The nodes with their shapes, FLOPs and parameters. Those are the elements of float inputs with no open size.
std::string graph_table(const Graph& graph);

/// Names, dtypes, shapes and element counts.
std::string tensor_table(const StateDict& tensors);

/// For Graphviz. Control inputs are dashed.
std::string to_dot(const Graph& graph);

}  // namespace kiln::graph
