#include "kiln/graph/inspect.hpp"

#include <filesystem>

#include "cli/stored_model.hpp"
#include "kiln/base/table.hpp"
#include "kiln/graph/file.hpp"
#include "kiln/io/torch_file.hpp"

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

/// Also prints what the config says, if there is one.
io::StoredTensors open_model(const std::string& source) {
  const pretrained::Weights weights = pretrained::Files(source).weights();
  if (weights.config.type() == Json::Type::null) return weights.file;
  say(detail::text("model: {}, with the head '{}'", pretrained::model_type(weights.config),
                   pretrained::head_of(weights.config)));
  for (const std::string& key : weights.config.keys()) {
    const Json& value = weights.config.at(key);
    if (value.type() == Json::Type::number) say(detail::text("{:.80}: {}", key, value.dump()));
  }
  return weights.file;
}

/// Runs the model once, on zeros where --inputs has nothing.
std::string flops_line(const InspectFlags& flags, const onnx::File& file) {
  StateDict inputs = read_all(flags.inputs);
  if (flags.inputs.empty() && file.graph.operator_counts().contains("Loop"))
    return "FLOPs: unknown without --inputs, since it has a loop";
  try {
    std::string shapes;
    for (const onnx::Port& port : file.graph.inputs()) {
      Dims sizes = port.shape.value_or(Dims());
      for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] = sizes[i] < 0 ? 1 : sizes[i];
      detail::require(inputs.contains(port.name) || Shape(sizes).numel() <= 1 << 26, "an input is very large");
      if (!inputs.contains(port.name)) inputs[port.name] = TensorData::full(sizes, 0, port.dtype);
      shapes += detail::text("{} {:.80} {}", shapes.empty() ? ", for" : ",", port.name, inputs[port.name].shape());
    }
    double flops = 0;
    ComputeFlags().start().onnx_step(file, inputs, /*quantizes=*/false)(&flops);
    return detail::text("FLOPs: {} in convs and matrix products{}",
                        detail::grouped_digits(static_cast<std::int64_t>(flops)), shapes);
  } catch (const Error& error) {
    if (!flags.inputs.empty()) throw;
    return detail::text(
        "FLOPs: unknown without --inputs, since it does not run on zeros with open sizes of 1 ({:.200})", error.what());
  }
}

void show_onnx(const InspectFlags& flags) {
  if (flags.dot) throw UsageError(flags.file + " is an ONNX model, but --dot needs one of Kiln's graph files");
  const onnx::File file = onnx::File::open(flags.file);
  say(detail::text("opset {}", file.graph.opset()));
  for (const onnx::Port& port : file.graph.inputs()) say(detail::text("input  {:.300}", to_string(port)));
  for (const onnx::Port& port : file.graph.outputs()) say(detail::text("output {:.300}", to_string(port)));
  detail::Table operators({"operator", "nodes>"});
  for (const auto& [name, count] : file.graph.operator_counts()) operators.add({name, detail::grouped_digits(count)});
  print('\n' + operators.text() + '\n' + graph::tensor_table(file.parameters) + '\n');
  say(flops_line(flags, file));
}

}  // namespace

int run_command(const InspectFlags& flags) {
  if (is_onnx(flags.file)) {
    show_onnx(flags);
    return 0;
  }
  const bool is_model = flags.file.starts_with("hf:") || std::filesystem::is_directory(flags.file) ||
                        flags.file.ends_with(".bin.index.json") || io::is_torch_file(flags.file);
  if (is_model || holds_weights(flags.file)) {
    if (flags.dot) throw UsageError(flags.file + " holds weights, but --dot needs a graph; kiln export writes one");
    const io::StoredTensors file = is_model ? open_model(flags.file) : io::open_safetensors(flags.file);
    for (const auto& [key, value] : file.metadata) say(detail::text("{:.80}: {:.200}", key, value));
    const detail::NamedMetas metas = detail::metas_in(file);
    print(graph::meta_table({metas.begin(), metas.end()}));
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
