#include "cli/commands/commands.hpp"
#include "kiln/io/npy.hpp"
#include "kiln/tasks/predict.hpp"

namespace kiln::cli {
namespace {

struct Embed {
  ComputeFlags compute;
  WeightsFlags trained;
  AdapterFlag adapter;
  std::vector<std::string> inputs;
  std::string out;
  tasks::PredictOptions options{.batch_size = 32};

  void add_to(CLI::App& app) {
    app.add_option("input", inputs, "Files of texts (.txt, .jsonl or CSV), or pictures and folders of them")
        ->required();
    trained.add_to(app);
    adapter.add_to(app);
    app.add_option("--out", out, "The .npy file to write, with a row for each text or picture")->required();
    app.add_option("--batch-size", options.batch_size)->check(count_up_to());
    add_text_column(app, options.input.text_column);
    add_input(app, options.input);
    compute.add_to(app);
  }

  void run() const {
    detail::require_not_an_input(out, inputs);
    const BackendChoice backend = compute.start();
    adapter.require_not_its_file(out);
    const pretrained::AnyModel model = adapter.applied_to(
        tasks::open_to_predict(backend, trained.open(out), inputs, options.input, {.quantize = compute.quantize()}));
    const auto [vectors, pictures] = tasks::embed(model, inputs, options);
    io::write_npy(out, vectors);
    say_written(out, vectors.shape(), compute.json, pictures);
  }
};

}  // namespace

void define_embed(CLI::App& app) { define<Embed>(app); }

}  // namespace kiln::cli
