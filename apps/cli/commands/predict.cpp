#include "kiln/tasks/predict.hpp"

#include "cli/commands/commands.hpp"
#include "kiln/io/npy.hpp"

namespace kiln::cli {
namespace {

struct Predict {
  ComputeFlags compute;
  WeightsFlags trained;
  AdapterFlag adapter;
  std::vector<std::string> inputs;
  std::optional<std::string> out;
  tasks::PredictOptions options;

  void add_to(CLI::App& app) {
    app.add_option("input", inputs, "Pictures or folders of them, a CSV file, a file of texts or one .npy batch")
        ->required();
    trained.add_to(app);
    adapter.add_to(app);
    app.add_option("--out", out, "Write the logits, or a regression's values, to this .npy file");
    app.add_option("--top", options.top, "How many classes to print")->check(count_up_to());
    app.add_option("--batch-size", options.batch_size)->check(count_up_to());
    add_text_column(app, options.input.text_column);
    add_input(app, options.input);
    compute.add_to(app);
  }

  void run() const {
    const BackendChoice backend = compute.start();
    if (out) detail::require_not_an_input(*out, inputs);
    adapter.require_not_its_file(out);
    const pretrained::AnyModel model = adapter.applied_to(
        tasks::open_to_predict(backend, trained.open(out), inputs, options.input, {.quantize = compute.quantize()}));
    std::vector<TensorData> rows;
    bool has_printed = false;
    tasks::for_each_prediction(model, inputs, options, [&](tasks::Prediction prediction) {
      detail::require_usage(!out || prediction.output.shape().numel() > 0,
                            "{} gives words for these texts, and no array for --out; use --json", trained.weights);
      has_printed = !prediction.text.empty();
      if (has_printed) say(compute.json ? as_json(prediction).dump() : prediction.short_name + ": " + prediction.text);
      if (out) rows.push_back(std::move(prediction.output));
    });
    // This comes last, so that a fault in the model or the input is reported first.
    if (!has_printed && !out) throw UsageError(trained.weights + " has no classes to print, so its output needs --out");
    if (!out) return;
    const TensorData all = TensorData::stack(rows);
    io::write_npy(*out, all);
    if (!has_printed) say_written(*out, all.shape(), compute.json);
  }

  static Json as_json(const tasks::Prediction& prediction) {
    Json line = Json::object({{"input", prediction.input}});
    for (const std::string& key : prediction.fields.keys()) line.add(key, prediction.fields.at(key));
    return line;
  }
};

}  // namespace

void define_predict(CLI::App& app) { define<Predict>(app); }

}  // namespace kiln::cli
