#include "cli/stored_model.hpp"
#include "kiln/graph/file.hpp"

namespace kiln::cli {

namespace {

StateDict run_graph_file(const Engine& engine, const RunFlags& flags, const StateDict& inputs) {
  if (engine.quantizes == true)
    throw UsageError("--precision int8 rounds a model's weights, and a graph file does not say which inputs those are");
  const graph::Graph graph = graph::load_graph(flags.graph, metas_of(inputs));
  StateDict results = detail::in_context(flags.graph, [&] { return engine.run_graph(graph, inputs, flags.backward); });
  io::write_safetensors(flags.out, {results});
  return results;
}

StateDict run_onnx_file(const Engine& engine, const RunFlags& flags, const StateDict& inputs) {
  const onnx::File file = onnx::File::open(flags.graph);
  require_not_an_input(flags.out, file.data_files);
  StateDict results = detail::in_context(flags.graph, [&] {
    return flags.backward ? engine.run_onnx(file, inputs)
                          : engine.onnx_step(file, inputs, engine.quantizes == true)(nullptr);
  });
  std::set<std::string> signed_bytes;
  for (const onnx::Port& output : file.graph.outputs()) {
    if (output.type == "INT8") signed_bytes.insert(output.name);
  }
  detail::write_safetensors(flags.out, {results}, signed_bytes);
  return results;
}

}  // namespace

int run_command(const RunFlags& flags) {
  const Engine engine = flags.compute.start(flags.backward);
  require_not_an_input(flags.out, flags.inputs);
  require_not_an_input(flags.out, {flags.graph});
  const StateDict results =
      (is_onnx(flags.graph) ? run_onnx_file : run_graph_file)(engine, flags, read_all(flags.inputs));
  Json written = Json::object();
  for (const auto& [name, data] : results) written.add(name, to_json(data.shape()));
  say(flags.compute.json ? Json::object({{"outputs", written}}).dump()
                         : detail::text("wrote {} tensors to {}", results.size(), flags.out));
  return 0;
}

}  // namespace kiln::cli
