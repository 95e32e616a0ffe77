#include "kiln/graph/execute.hpp"

#include "kiln/base/machine.hpp"

namespace kiln::detail {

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

}  // namespace kiln::detail
