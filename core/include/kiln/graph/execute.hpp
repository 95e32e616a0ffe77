#pragma once

#include "kiln/graph/graph.hpp"

namespace kiln {

namespace graph {

/// Tensors by name. `x.primitive()` goes in, and `Tensor<B, Rank>(values.at(name))` comes out.
template <class B>
using Values = std::map<std::string, Primitive<B>>;

}  // namespace graph

namespace detail {

using AnyValues = graph::Values<AnyBackend>;

template <class B>
AnyValues wrapped_values(graph::Values<B> values) {
  AnyValues all;
  for (auto& [name, x] : values) all.emplace(name, AnyBackend::wrap<B>(std::move(x)));
  return all;
}

template <class B>
graph::Values<B> unwrapped_values(AnyValues values) {
  graph::Values<B> all;
  for (auto& [name, x] : values) all.emplace(name, AnyBackend::unwrap<B>(std::move(x)));
  return all;
}

AnyValues execute_graph(const graph::Graph& graph, AnyValues inputs, Device device);

}  // namespace detail

namespace graph {

/// Runs the nodes that the outputs need, on any backend, and frees each value after its last use. Inputs that no
/// output needs may be left out. Constants are made on `device`.
template <Backend B>
Values<B> execute(const Graph& graph, Values<B> inputs, Device device = default_device()) {
  const BackendScope scope(BackendChoice::of<B>());
  detail::AnyValues given = detail::wrapped_values<B>(std::move(inputs));
  return detail::unwrapped_values<B>(detail::execute_graph(graph, std::move(given), device));
}

}  // namespace graph
}  // namespace kiln
