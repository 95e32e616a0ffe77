#pragma once

#include "kiln/graph/graph.hpp"

/// Graphs as JSON.
namespace kiln::graph {

inline constexpr std::int64_t file_version = 1;
inline constexpr std::size_t most_file_bytes = 64 << 20;
inline constexpr std::size_t most_nodes = 500'000;

/// Nodes may come in any order; a cycle is refused. An input that has no shape in the file takes that in `fed`.
Graph parse_graph(std::string_view text, const Metas& fed = {});
Graph load_graph(const std::string& path, const Metas& fed = {});

/// One node to a line.
std::string graph_text(const Graph& graph);
void save_graph(const Graph& graph, const std::string& path);

}  // namespace kiln::graph
