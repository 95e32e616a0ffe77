#include "cli/commands.hpp"
#include "kiln/graph/file.hpp"

namespace kiln::cli {

int run_command(const RunFlags& flags) {
  const Engine& engine = flags.compute.start();
  require_not_an_input(flags.out, flags.inputs);
  require_not_an_input(flags.out, {flags.graph});
  const StateDict inputs = read_all(flags.inputs);
  const graph::Graph graph = graph::load_graph(flags.graph, metas_of(inputs));
  const StateDict results =
      detail::in_context(flags.graph, [&] { return engine.run_graph(graph, inputs, flags.backward); });
  io::write_safetensors(flags.out, {results});
  Json written = Json::object();
  for (const auto& [name, data] : results) written.add(name, to_json(data.shape()));
  say(flags.compute.json ? Json::object({{"outputs", written}}).dump()
                         : detail::text("wrote {} tensors to {}", results.size(), flags.out));
  return 0;
}

}  // namespace kiln::cli
