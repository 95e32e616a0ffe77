#include "kiln/pretrained/export.hpp"

#include "cli/commands/commands.hpp"
#include "kiln/tasks/predict.hpp"

namespace kiln::cli {
namespace {

struct Export {
  WeightsFlags trained;
  tasks::InputOptions input;
  std::string out;

  void add_to(CLI::App& app) {
    trained.add_to(app);
    app.add_option("--out", out, "The .onnx file, the .pt2 file or the graph file to write")->required();
    add_input(app, input);
  }

  void run() {
    pretrained::StoredModel stored = trained.open(out);
    if (out.ends_with(".pt2")) {
      pretrained::export_pt2(stored, out);
      return say(detail::text("wrote {}", out));
    }
    const bool is_onnx = out.ends_with(".onnx");
    // For ONNX, --shape may begin with a batch size.
    if (is_onnx && input.shape && input.shape->rank() == stored.architecture().spatial_axes() + 2)
      input.shape = input.shape->from(1);
    stored = tasks::with_sample_shape(std::move(stored), input);
    if (is_onnx) {
      pretrained::export_onnx(stored, out);
      return say(detail::text("wrote {}", out));
    }
    const graph::Graph graph = pretrained::export_graph(stored);
    graph::save_graph(graph, out);
    say(detail::text("wrote {}, which maps 'input' {} and the weights to 'logits'", out,
                     graph.inputs().front().first.shape.value()));
  }
};

}  // namespace

void define_export(CLI::App& app) { define<Export>(app); }

}  // namespace kiln::cli
