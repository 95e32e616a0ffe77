#pragma once

#include "kiln/graph/graph.hpp"

/// Graphs as JSON.
namespace kiln::graph {

/// The version of the file format that `save_graph` writes.
inline constexpr std::int64_t file_version = 2;
/// The size limit of a graph file.
inline constexpr std::size_t most_file_bytes = 64 << 20;
/// The limit on the number of nodes in a graph file.
inline constexpr std::size_t most_nodes = 500'000;

/// Parses a graph from JSON. Nodes may come in any order, and a cycle is an error. An input that has no shape in the
/// text takes its shape from `fed`.
Graph parse_graph(std::string_view text, const Metas& fed = {});
/// Reads a file with `parse_graph`.
Graph load_graph(const std::string& path, const Metas& fed = {});

/// The graph as JSON, with one node on each line.
std::string graph_text(const Graph& graph);
/// Writes `graph_text` to a file, atomically.
void save_graph(const Graph& graph, const std::string& path);

}  // namespace kiln::graph
