#include "kiln/pretrained/run.hpp"

#include "cli/commands/commands.hpp"
#include "kiln/io/torch_file.hpp"

namespace kiln::cli {
namespace {

struct Run {
  ComputeFlags compute;
  std::string file;
  std::vector<std::string> inputs;
  std::string out;
  bool backward = false;

  void add_to(CLI::App& app) {
    app.add_option("graph", file, "A graph file, an .onnx file or a .pt2 file")->required();
    app.add_option("--inputs", inputs, "A safetensors file with inputs; may be repeated")->allow_extra_args(false);
    app.add_option("--out", out, "The safetensors file to write")->required();
    app.add_flag("--backward", backward,
                 "Seed each output Y with the input Y.grad, and write X.grad for each float input");
    compute.add_to(app);
  }

  void run() const {
    const BackendChoice backend = compute.start(backward);
    detail::require_not_an_input(out, inputs);
    detail::require_not_an_input(out, {file});
    const StateDict given = read_all(inputs);
    const StateDict results =
        pretrained::ExportedModel::is_file(file) ? run_exported(backend, given) : run_graph(backend, given);
    Json written = Json::object();
    for (const auto& [name, data] : results) written.add(name, to_json(data.shape()));
    say(compute.json ? Json::object({{"outputs", written}}).dump()
                     : detail::text("wrote {} tensors to {}", results.size(), out));
  }

  StateDict run_graph(BackendChoice backend, const StateDict& given) const {
    detail::require_usage(
        !compute.rounds_weights(),
        "--precision {} rounds a model's weights, and a graph file does not say which inputs those are",
        compute.precision.value_or(Precision::f32));
    if (io::is_torch_file(file)) {
      io::open_torch_file(file);  // throws for TorchScript, and says what to do
      throw UsageError(file + " holds weights, but no graph; save the model with torch.export");
    }
    const graph::Graph graph = graph::load_graph(file, metas_of(given));
    StateDict results = detail::in_context(file, [&] { return pretrained::run(backend, graph, given, backward); });
    io::write_safetensors(out, {results});
    return results;
  }

  StateDict run_exported(BackendChoice backend, const StateDict& given) const {
    const pretrained::StoredModel stored(file);
    stored.require_not_its_file(out);
    pretrained::AnyModel model = inner(pretrained::AnyModel::load(backend, stored, {.quantize = compute.quantize()}));
    nn::set_training(model, true);  // as it was exported
    StateDict results = detail::in_context(file, [&] { return pretrained::run(model, given, backward); });
    std::set<std::string> signed_bytes;
    for (const graph::Port& output : stored.exported->facts().outputs) {
      if (output.type == "INT8") signed_bytes.insert(output.name);
    }
    detail::write_safetensors(out, io::StoredTensors::of(results), signed_bytes);
    return results;
  }
};

}  // namespace

void define_run(CLI::App& app) { define<Run>(app); }

}  // namespace kiln::cli
