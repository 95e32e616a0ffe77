#include "kiln/graph/execute.hpp"

#include "kiln/base/machine.hpp"
#include "kiln/graph/replay.hpp"

namespace kiln::detail {
namespace {

/// Throws unless the values that are alive at once fit in memory.
void require_room_for(const graph::Graph& graph) {
  const std::vector<std::size_t> needed = graph.nodes_for(graph.outputs());
  std::vector<std::size_t> unread(graph.values().size());
  for (const std::size_t index : needed) {
    for (const std::size_t id : graph.nodes()[index].inputs) ++unread[id];
  }
  for (const std::size_t id : graph.outputs()) ++unread[id];

  const auto bytes_of = [&](std::size_t id) { return graph.values()[id].meta.example().byte_count(); };
  std::size_t live_bytes = 0;
  for (const std::size_t index : needed) {
    const graph::Graph::Node& node = graph.nodes()[index];
    for (const std::size_t id : node.outputs) {
      live_bytes += bytes_of(id);
      if (live_bytes <= memory_limit()) continue;
      fail("{}: with its output {}, the graph needs {} bytes, but the memory here is {}", node_context(node.name),
           graph.values()[id].meta, live_bytes, memory_limit());
    }
    for (const std::size_t id : node.outputs) live_bytes -= unread[id] == 0 ? bytes_of(id) : 0;
    for (const std::size_t id : node.inputs)
      live_bytes -= --unread[id] == 0 && graph.values()[id].producer ? bytes_of(id) : 0;
  }
}

}  // namespace

AnyValues execute_graph(const graph::Graph& graph, AnyValues inputs, Device device) {
  graph::Metas fed;
  for (const auto& [name, x] : inputs) fed.emplace(name, AnyBackend::meta(x));
  const graph::Graph bound = graph.with_needed_nodes_bound(fed);
  require_room_for(bound);

  std::vector<std::size_t> ids;
  AnyHandles given;
  for (const auto& [input, id] : bound.inputs()) {
    auto entry = inputs.extract(input.name);
    if (!entry) continue;
    ids.push_back(id);
    given.push_back(std::move(entry.mapped()));
  }
  inputs.clear();
  const Replay replay(bound, ids, bound.outputs());
  AnyHandles results = replay.run(replay.ops(), device, std::move(given));
  AnyValues outputs;
  for (std::size_t i = 0; i < results.size(); ++i)
    outputs.emplace(bound.values()[bound.outputs()[i]].name, std::move(results[i]));
  return outputs;
}

}  // namespace kiln::detail
