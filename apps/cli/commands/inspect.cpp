#include "kiln/graph/inspect.hpp"

#include <filesystem>

#include "cli/commands/commands.hpp"
#include "kiln/base/table.hpp"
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
  const pretrained::Files files(source);
  const Json& config = files.config();
  io::StoredTensors tensors = files.stored_tensors();
  if (config == Json()) return tensors;
  try {
    const pretrained::Weights weights = files.weights();
    say(detail::text("model: {}, with the head '{}'", detail::model_type_of(config),
                     pretrained::head_of(weights.config)));
    tensors = weights.file;
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    say(detail::text("Kiln cannot run this model ({:.400})", cause.substr(0, cause.find('\n'))));
  }
  for (const std::string& key : config.keys()) {
    if (config.at(key).type() == Json::Type::number) say(detail::text("{:.80}: {}", key, config.at(key).dump()));
  }
  return tensors;
}

struct Inspect {
  std::string file;
  std::vector<std::string> inputs;
  std::optional<std::string> dot;

  void add_to(CLI::App& app) {
    app.add_option("file", file, "A graph, an .onnx or .pt2 file, a weights file, a model's folder or hf:OWNER/NAME")
        ->required();
    app.add_option("--inputs", inputs, "Tensors that give the graph's inputs their shapes")->allow_extra_args(false);
    app.add_option("--dot", dot, "Write the graph for Graphviz to this file");
  }

  void run() const {
    if (pretrained::ExportedModel::is_file(file)) return show_exported();
    const bool is_model = file.starts_with("hf:") || std::filesystem::is_directory(file) ||
                          file.ends_with(".bin.index.json") || io::is_torch_file(file);
    if (!is_model && !holds_weights(file)) return show_graph();
    if (dot) throw UsageError(file + " holds weights, but --dot needs a graph; kiln export writes one");
    const io::StoredTensors tensors = is_model ? open_model(file) : io::open_safetensors(file);
    for (const auto& [key, value] : tensors.metadata) say(detail::text("{:.80}: {:.200}", key, value));
    const detail::NamedMetas metas = detail::metas_in(tensors);
    print(graph::meta_table({metas.begin(), metas.end()}));
  }

  void show_graph() const {
    const graph::Graph graph = graph::load_graph(file, metas_of(read_all(inputs)));
    print(graph::graph_table(graph));
    if (!dot) return;
    detail::require_not_an_input(*dot, inputs);
    detail::require_not_an_input(*dot, {file});
    io::write_file(*dot, graph::to_dot(graph));
  }

  void show_exported() const {
    if (dot) throw UsageError(file + " is an exported model, but --dot needs one of Kiln's graph files");
    const pretrained::ExportedModel::Pointer model =
        pretrained::ExportedModel::open(pretrained::Files(file).exported_path().value());
    const pretrained::ExportedModel::Facts& facts = model->facts();
    say(facts.version);
    for (const graph::Port& port : facts.inputs) say(detail::text("input  {:.300}", to_string(port)));
    for (const graph::Port& port : facts.outputs) say(detail::text("output {:.300}", to_string(port)));
    detail::Table operators({"operator", "nodes>"});
    for (const auto& [name, count] : facts.operator_counts) operators.add({name, detail::grouped_digits(count)});
    print('\n' + operators.text() + '\n' + graph::tensor_table(facts.parameters) + '\n');
    for (const std::string& name : facts.missing_operators) say(detail::text("Kiln itself lacks {:.200}", name));
    say(flops_line(*model));
  }

  /// Runs the model once, on zeros where --inputs has nothing.
  std::string flops_line(const pretrained::ExportedModel& model) const {
    StateDict given = read_all(inputs);
    const auto& counts = model.facts().operator_counts;
    if (inputs.empty() && (counts.contains("Loop") || counts.contains("higher_order.while_loop")))
      return "FLOPs: unknown without --inputs, since it has a loop";
    try {
      std::string shapes;
      for (const graph::Port& port : model.facts().inputs) {
        Dims sizes = port.shape.value_or(Dims());
        for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] = sizes[i] < 0 ? 1 : sizes[i];
        detail::require(given.contains(port.name) || Shape(sizes).numel() <= 1 << 26, "an input is very large");
        if (!given.contains(port.name)) given[port.name] = TensorData::full(sizes, 0, port.dtype);
        shapes += detail::text("{} {:.80} {}", shapes.empty() ? ", for" : ",", port.name, given[port.name].shape());
      }
      const auto flops = static_cast<std::int64_t>(model.flops(ComputeFlags().start(), given));
      return detail::text("FLOPs: {} in convs and matrix products{}", detail::grouped_digits(flops), shapes);
    } catch (const Error& error) {
      if (!inputs.empty()) throw;
      return detail::text(
          "FLOPs: unknown without --inputs, since it does not run on zeros with open sizes of 1 ({:.200})",
          error.what());
    }
  }
};

}  // namespace

void define_inspect(CLI::App& app) { define<Inspect>(app); }

}  // namespace kiln::cli
