#include "cli/commands/commands.hpp"
#include "kiln/tasks/evaluate.hpp"

namespace kiln::cli {
namespace {

struct Eval {
  ComputeFlags compute;
  WeightsFlags trained;
  AdapterFlag adapter;
  std::string data;
  tasks::EvalOptions options;

  void add_to(CLI::App& app) {
    trained.add_to(app);
    adapter.add_to(app);
    app.add_option("--data", data, "Its test split is scored; by default the embedded sample");
    add_enum(app, "--split", options.split,
             "For data with no test split. auto: the held-out tenth of the training data, or all of any other");
    app.add_option("--seed", options.seed, "That of the run, for --split held-out, if the weights do not record it")
        ->check(not_negative());
    app.add_option("--batch-size", options.batch_size, "By default 64, or 16 for a language model")
        ->check(count_up_to());
    app.add_option("--label-column", options.input.label_column,
                   "The target of a table of texts; by default as in training");
    add_text_column(app, options.input.text_column);
    add_context(app, options.input.context);
    add_input(app, options.input);
    compute.add_to(app);
  }

  void run() {
    const BackendChoice backend = compute.start();
    options.input.threads = compute.threads;
    const pretrained::AnyModel model = adapter.applied_to(
        tasks::open_to_evaluate(backend, trained.open(), data, options.input, {.quantize = compute.quantize()}));
    const tasks::Evaluation result = tasks::evaluate(model, data, options);
    say(compute.json ? as_json(result).dump() : as_line(result));
  }

  static Json as_json(const tasks::Evaluation& result) {
    Json line = test_scores(result.scores);
    if (result.tokens) line.add("tokens", *result.tokens);
    line.add("samples", result.samples);
    line.add("has_test_split", result.has_test_split);
    line.add("held_out", result.is_held_out);
    return line;
  }

  static std::string as_line(const tasks::Evaluation& result) {
    if (result.tokens)
      return detail::text("{}, on {} tokens: {} of the text", result.summary, *result.tokens,
                          result.is_held_out ? "the last tenth" : "all");
    std::string line = detail::text("{}, on {} samples", result.summary, result.samples);
    if (result.is_held_out) return line + ": the tenth that training held out";
    if (!result.has_test_split) return line + ": all of the data, which has no labelled test split";
    return line;
  }
};

}  // namespace

void define_eval(CLI::App& app) { define<Eval>(app); }

}  // namespace kiln::cli
