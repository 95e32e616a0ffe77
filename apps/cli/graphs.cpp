#include "cli/trained_model.hpp"
#include "kiln/graph/capture.hpp"
#include "kiln/graph/file.hpp"
#include "kiln/graph/inspect.hpp"

namespace kiln::cli {
namespace {

StateDict read_all(const std::vector<std::string>& files) {
  StateDict all;
  for (const std::string& file : files) {
    StateDict tensors = io::read_safetensors(file).tensors;
    all.merge(tensors);
    if (!tensors.empty())
      detail::fail("{}: an earlier file has the tensor '{:.200}' too", file, tensors.begin()->first);
  }
  return all;
}

graph::Metas metas_of(const StateDict& tensors) {
  graph::Metas metas;
  for (const auto& [name, data] : tensors) metas.emplace(name, data.meta());
  return metas;
}

/// A safetensors file starts with a small number in 8 bytes, so it has a zero byte there, which no JSON text has.
bool holds_weights(const std::string& path) {
  return detail::in_context(path, [&] {
    const io::InputFile file(path);
    return path.ends_with(".safetensors") || path.ends_with(".index.json") ||
           file.read_text(0, std::min<std::uint64_t>(8, file.size())).find('\0') != std::string::npos;
  });
}

}  // namespace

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

int run_command(const ExportFlags& flags) {
  using graph::Capture;
  require_not_an_input(flags.out, {flags.trained.weights});
  const TrainedModel trained(flags.trained);
  const Shape sample = trained.sample_shape(flags.trained.input);

  graph::Recorder recorder;
  with_new_model<Capture>(trained.spec(sample), [&](auto model, auto rank) {
    detail::in_context(flags.trained.weights, [&] { nn::check_state_dict(model, trained.weights()); });
    const auto x = recorder.input<Capture, rank>("input", Dims{-1} + sample.dims());
    recorder.make_inputs(model);
    recorder.output("logits", model.forward(x));
  });
  graph::save_graph(recorder.graph(), flags.out);
  say(detail::text("wrote {}, which maps 'input' {} and the weights to 'logits'", flags.out, Dims{-1} + sample.dims()));
  return 0;
}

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
