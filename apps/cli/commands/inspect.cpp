#include "kiln/graph/inspect.hpp"
#include "cli/commands.hpp"
#include "kiln/graph/file.hpp"

namespace kiln::cli {

namespace {

/// A safetensors file starts with a small number in 8 bytes, so it has a zero byte there, which no JSON text has.
bool holds_weights(const std::string& path) {
  return detail::in_context(path, [&] {
    const io::InputFile file(path);
    return path.ends_with(".safetensors") || path.ends_with(".index.json") ||
           file.read_text(0, std::min<std::uint64_t>(8, file.size())).find('\0') != std::string::npos;
  });
}

}  // namespace

int run_command(const InspectFlags& flags) {
  if (holds_weights(flags.file)) {
    if (flags.dot) throw UsageError(flags.file + " holds weights, but --dot needs a graph; kiln export writes one");
    const io::TensorFile file = io::read_safetensors(flags.file);
    for (const auto& [key, value] : file.metadata) say(detail::text("{:.80}: {:.200}", key, value));
    print(graph::tensor_table(file.tensors));
    return 0;
  }
  const graph::Graph graph = graph::load_graph(flags.file, metas_of(read_all(flags.inputs)));
  print(graph::graph_table(graph));
  if (flags.dot) {
    require_not_an_input(*flags.dot, flags.inputs);
    require_not_an_input(*flags.dot, {flags.file});
    io::write_file(*flags.dot, graph::to_dot(graph));
  }
  return 0;
}

}  // namespace kiln::cli
