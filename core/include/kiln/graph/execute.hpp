#pragma once

#include "kiln/graph/graph.hpp"
#include "kiln/graph/run_any_op.hpp"

namespace kiln {

namespace detail {

/// The needed nodes in order, and for each value how often it is read, counting an output as one more read.
struct ExecutionPlan {
  /// Checks every shape, and that the live values fit in memory, before any kernel runs.
  ExecutionPlan(const graph::Graph& graph, const graph::Metas& fed);

  std::vector<std::size_t> nodes;
  std::vector<std::size_t> reads;
};

template <class B>
std::vector<Primitive<B>> run_any_op(const graph::AnyOp& op, std::span<Primitive<B>> operands, Device device) {
  static constexpr auto runners = []<class... O>(TypeList<O...>) { return std::array{&run_node<B, O>...}; }(op::All{});
  return runners[op.type()](op, operands, device);
}

}  // namespace detail

namespace graph {

/// Tensors by name. `x.primitive()` goes in, and `Tensor<B, Rank>(values.at(name))` comes out.
template <class B>
using Values = std::map<std::string, Primitive<B>>;

/// Runs the nodes that the outputs need, on any backend, and frees each value after its last use. Inputs that no
/// output needs may be left out. Constants are made on `device`.
template <Backend B>
Values<B> execute(const Graph& graph, Values<B> inputs, Device device = default_device()) {
  Metas fed;
  for (const auto& [name, x] : inputs) fed.emplace(name, B::meta(x));
  detail::ExecutionPlan plan(graph, fed);

  std::vector<Primitive<B>> values(graph.values().size());
  for (const auto& [input, id] : graph.inputs()) {
    if (plan.reads[id] > 0) values[id] = std::move(inputs.at(input.name));
  }
  inputs.clear();
  const auto read = [&](std::size_t id) { return --plan.reads[id] == 0 ? std::exchange(values[id], {}) : values[id]; };
  for (const std::size_t index : plan.nodes) {
    const Graph::Node& node = graph.nodes()[index];
    std::vector<Primitive<B>> operands;
    operands.reserve(node.inputs.size());
    for (const std::size_t id : node.inputs) operands.push_back(read(id));
    auto results = detail::in_context(detail::node_context(node.name),
                                      [&] { return detail::run_erased<B>(node.op, operands, device); });
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (plan.reads[node.outputs[i]] > 0) values[node.outputs[i]] = std::move(results[i]);
    }
  }
  Values<B> outputs;
  for (const std::size_t id : graph.outputs()) outputs.emplace(graph.values()[id].name, read(id));
  return outputs;
}

}  // namespace graph
}  // namespace kiln
