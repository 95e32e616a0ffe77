#include "kiln/graph/execute.hpp"

#include "kiln/base/machine.hpp"

namespace kiln::detail {
namespace {

/// The needed nodes in order, and for each value how often it is read, counting an output as one more read.
struct ExecutionPlan {
  /// Checks every shape, and that the live values fit in memory, before any kernel runs.
  ExecutionPlan(const graph::Graph& graph, const graph::Metas& fed);

  std::vector<std::size_t> nodes;
  std::vector<std::size_t> reads;
};

ExecutionPlan::ExecutionPlan(const graph::Graph& graph, const graph::Metas& fed) : reads(graph.values().size()) {
  const std::vector<TensorMeta> metas = graph.infer(fed);
  const std::vector<bool> needed = graph.needed_nodes();
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) continue;
    nodes.push_back(i);
    for (const std::size_t id : graph.nodes()[i].inputs) ++reads[id];
  }
  for (const std::size_t id : graph.outputs()) ++reads[id];

  std::vector<std::size_t> unread = reads;
  std::size_t live_bytes = 0;
  for (const std::size_t i : nodes) {
    const graph::Graph::Node& node = graph.nodes()[i];
    for (const std::size_t id : node.outputs) {
      live_bytes += metas[id].byte_count();
      if (live_bytes <= memory_limit()) continue;
      fail("{}: with its output {}, the graph needs {} bytes, but the memory here is {}", node_context(node.name),
           metas[id], live_bytes, memory_limit());
    }
    for (const std::size_t id : node.outputs) live_bytes -= unread[id] == 0 ? metas[id].byte_count() : 0;
    for (const std::size_t id : node.inputs)
      live_bytes -= --unread[id] == 0 && graph.values()[id].producer ? metas[id].byte_count() : 0;
  }
}

}  // namespace

AnyValues execute_graph(const graph::Graph& graph, AnyValues inputs, Device device) {
  graph::Metas fed;
  for (const auto& [name, x] : inputs) fed.emplace(name, AnyBackend::meta(x));
  ExecutionPlan plan(graph, fed);

  AnyHandles values(graph.values().size());
  for (const auto& [input, id] : graph.inputs()) {
    if (plan.reads[id] > 0) values[id] = std::move(inputs.at(input.name));
  }
  inputs.clear();
  const auto read = [&](std::size_t id) { return --plan.reads[id] == 0 ? std::exchange(values[id], {}) : values[id]; };
  for (const std::size_t index : plan.nodes) {
    const graph::Graph::Node& node = graph.nodes()[index];
    AnyHandles operands;
    operands.reserve(node.inputs.size());
    for (const std::size_t id : node.inputs) operands.push_back(read(id));
    AnyHandles results = in_context(node_context(node.name), [&] { return run_any_op(node.op, operands, device); });
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (plan.reads[node.outputs[i]] > 0) values[node.outputs[i]] = std::move(results[i]);
    }
  }
  AnyValues outputs;
  for (const std::size_t id : graph.outputs()) outputs.emplace(graph.values()[id].name, read(id));
  return outputs;
}

}  // namespace kiln::detail
