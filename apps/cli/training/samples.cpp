// Training on pictures, rows and arrays.

#include "cli/training/recipe.hpp"
#include "kiln/base/machine.hpp"

namespace kiln::cli {
namespace {

std::unique_ptr<Network> starting_model(const Training& training, const Recipe& recipe) {
  const ModelSpec spec = recipe.plan.card.spec(recipe.splits.train.sample_shape(), recipe.plan.config);
  const OptimizerSpec optimizer = recipe.plan.optimizer(training.flags);
  require_step_fits(training, spec, std::min(recipe.plan.batch_size, recipe.splits.train.size()));
  if (!training.first) return training.engine.make_network(spec, optimizer);
  const std::string head(facts_of(spec.kind).head);
  try {
    return training.first->load(training.engine, spec, optimizer,
                                {.skip = recipe.skips_head ? std::optional(head) : std::nullopt});
  } catch (const Error& error) {
    const bool is_about_head = std::string_view(error.what()).find("'" + head + ".") != std::string_view::npos;
    detail::fail("{}: {}{}", *training.flags.init, error.what(),
                 is_about_head ? "; --new-head starts the last layer afresh" : "");
  }
}

std::string report_page(const TrainFlags& flags, const Recipe& recipe, const Run& run, const Scoreboard& scores) {
  const Plan& plan = recipe.plan;
  const std::string title =
      detail::text("{} on {}", plan.card.model, flags.data.empty() ? "the Fashion-MNIST sample" : flags.data);
  if (const auto* predictions = std::get_if<train::Predictions>(&scores.results))
    return train::regression_report_html(
        {title, run.notes(), run.result(), plan.validation_name, *predictions, recipe.splits.test});
  return train::report_html({title, run.notes(), run.result(), plan.validation_name, recipe.splits.classes,
                             std::get<train::Confusion>(scores.results), recipe.splits.test, !recipe.is_table});
}

}  // namespace

int train_on_samples(Training& training) {
  const TrainFlags& flags = training.flags;
  require_absent({{"--context", flags.text.context.has_value()}, {"--text-column", flags.text.text_column.has_value()}},
                 "this model; to train on text, add --model gpt, or --init with a model of text");
  flags.gpt.require_unused();
  const Recipe recipe(training);
  const data::Splits& splits = recipe.splits;
  seed(flags.seed);
  const std::unique_ptr<Network> network = starting_model(training, recipe);
  Run run(training, recipe.plan, *network);

  // A worker only pays where samples are slow to make; otherwise it would interrupt the kernels' threads.
  const int workers = splits.is_slow ? std::min(available_cores(), 8) : default_device() == Device::cpu() ? 0 : 1;
  const Batches validation(splits.validation.value_or(splits.test), run.test_batches(workers));
  if (const std::optional<int> exit_code = run.fit(Batches(splits.train, run.train_batches(workers)), validation))
    return *exit_code;
  const Scoreboard scores = run.scores_on(Batches(splits.test, run.test_batches(workers)));
  run.finish(report_page(flags, recipe, run, scores), scores.summary(), scores.json());
  return 0;
}

}  // namespace kiln::cli
