#include <algorithm>
#include <cstdlib>

#include "cli/recipe.hpp"
#include "cli/scoreboard.hpp"
#include "kiln/base/machine.hpp"
#include "kiln/base/table.hpp"
#include "kiln/optim/schedule.hpp"

#ifdef KILN_HAS_MPI
#include "kiln/train/mpi.hpp"
#endif

namespace kiln::cli {
namespace {

using detail::grouped_digits;
using detail::text;

std::unique_ptr<Classifier> starting_model(const Engine& engine, const TrainFlags& flags, const Recipe& recipe) {
  seed(flags.seed);
  const ModelSpec spec = recipe.card.spec(recipe.splits.train.sample_shape());
  auto classifier = engine.make_classifier(
      spec, {parse_enum<OptimizerKind>(flags.optimizer), recipe.lr, flags.momentum, flags.weight_decay});
  if (recipe.first_weights) {
    const std::string head(facts_of(spec.kind).head);
    try {
      classifier->load(*recipe.first_weights, {.skip = flags.new_head ? std::optional(head) : std::nullopt});
    } catch (const Error& error) {
      const bool is_about_head = std::string_view(error.what()).find("'" + head + ".") != std::string_view::npos;
      detail::fail("{}: {}{}", *flags.init, error.what(),
                   is_about_head ? "; --new-head starts the last layer afresh" : "");
    }
  }
  for (const std::string& pattern : flags.freeze) classifier->freeze(pattern);
  return classifier;
}

/// What must not change when a run is resumed. The trainer adds the steps and the batch size.
Json fixed_settings(const TrainFlags& flags, const Engine& engine, const Recipe& recipe) {
  const data::Splits& splits = recipe.splits;
  const std::uint64_t validation = splits.validation ? splits.validation->fingerprint() : 0;
  return Json::object({{"--model", to_json(recipe.card.model)},
                       {"--backend", engine.name},
                       {"--optimizer", flags.optimizer},
                       {"--lr", recipe.lr},
                       {"--momentum", flags.momentum},
                       {"--weight-decay", flags.weight_decay},
                       {"--schedule", flags.schedule},
                       {"--batch-size", recipe.batch_size},
                       {"--seed", flags.seed},
                       {"--no-shuffle", flags.no_shuffle},
                       {"--augment", to_json(flags.augment)},
                       {"--freeze", to_json(flags.freeze)},
                       {"--patience", to_json(flags.patience)},
                       {std::string(rules_setting), recipe.rules},
                       {"the preprocessing", to_json(splits.preprocessing)},
                       {"the sample shape", to_json(splits.train.sample_shape())},
                       {"the stored shape", to_json(splits.train.samples().stored_shape())},
                       {"the checksum of --data",
                        text("{:016x}", splits.train.fingerprint() + 3 * splits.test.fingerprint() + 5 * validation)}});
}

/// The task's usual metrics, of which the first is monitored by default, and the one that --monitor names.
std::vector<train::Metric> metrics_for(const TrainFlags& flags, const ModelCard& card) {
  std::vector<train::Metric> metrics{train::accuracy()};
  const data::ColumnEncoding* target = card.regression_target();
  if (target != nullptr)
    metrics = {train::root_mean_squared_error(target->deviation), train::mean_absolute_error(target->deviation),
               train::r2_score()};
  else if (flags.monitor == "f1" || flags.monitor == "auc")
    metrics.push_back(flags.monitor == "f1" ? train::f1_score() : train::roc_auc());
  if (flags.monitor && flags.monitor != "loss" &&
      std::ranges::count(metrics, *flags.monitor, &train::Metric::name) == 0)
    throw UsageError(
        text("--monitor {} is no score for {}", *flags.monitor, target != nullptr ? "regression" : "classification"));
  return metrics;
}

train::TrainOptions train_options(const TrainFlags& flags, const Engine& engine, const Recipe& recipe) {
  train::TrainOptions options{.epochs = recipe.epochs,
                              .steps = flags.steps,
                              .max_grad_norm = flags.clip,
                              .metrics = metrics_for(flags, recipe.card),
                              .patience = flags.patience,
                              .validation_name = recipe.splits.validation ? "val" : "test",
                              .checkpoint_every = flags.checkpoint_every,
                              .settings = fixed_settings(flags, engine, recipe),
                              .metadata = recipe.card.metadata(),
                              .accumulate = flags.accumulate,
                              .warmup_steps = flags.warmup,
                              .weight_average = flags.weight_average,
                              .restore_best = flags.restore_best,
                              .unit = recipe.is_table                                 ? "rows"
                                      : facts_of(recipe.card.model).spatial_axes == 3 ? "volumes"
                                                                                      : "images"};
  options.monitor = flags.monitor.value_or(options.metrics[0].name);
  if (flags.schedule == "cosine")
    options.schedule = [](std::int64_t step, std::int64_t steps) { return optim::CosineSchedule{steps}(step); };
  return options;
}

std::string sizes_of(const data::Splits& splits) {
  return text("{} samples to train on, {}{} to test on; each is {}{}", grouped_digits(splits.train.size()),
              splits.validation ? grouped_digits(splits.validation->size()) + " to validate on, " : "",
              grouped_digits(splits.test.size()), splits.train.sample_shape(),
              splits.classes.empty() ? "" : text(", of {} classes", splits.classes.size()));
}

/// What to add to the command as it was typed.
std::string resume_hint(const TrainFlags& flags, const std::string& folder) {
  if (flags.resume) return "run the same command again to go on";
  // A folder that Kiln has named needs no quotes.
  return text("add {}--resume to go on", flags.out ? "" : text("--out {} ", folder));
}

std::string report_page(const TrainFlags& flags, const Recipe& recipe, const std::vector<std::string>& notes,
                        const train::TrainOptions& options, const train::TrainResult& result,
                        const Scoreboard& scores) {
  const std::string title =
      text("{} on {}", recipe.card.model, flags.data.empty() ? "the Fashion-MNIST sample" : flags.data);
  if (const auto* predictions = std::get_if<train::Predictions>(&scores.results))
    return train::regression_report_html(
        {title, notes, result, options.validation_name, *predictions, recipe.splits.test});
  return train::report_html({title, notes, result, options.validation_name, recipe.splits.classes,
                             std::get<train::Confusion>(scores.results), recipe.splits.test, !recipe.is_table});
}

void announce(const TrainFlags& flags, const train::TrainOptions& options, const train::TrainResult& result,
              const Scoreboard& scores) {
  const train::RunFolder& folder = *options.folder;
  say(text("{}, after {} steps in {:.1f} s", scores.summary(), result.steps, result.seconds));
  say(text("wrote {} and {}", folder.weights_file(), folder.file("report.html")));
  if (!flags.compute.json) return;
  say(scores
          .json(Json::object({{"steps", result.steps},
                              {"seconds", result.seconds},
                              {"best_epoch", result.best_epoch},
                              {"weights", folder.weights_file()}}))
          .dump());
}

int train_in(train::Communicator& job, const TrainFlags& flags) {
  const Engine& engine = flags.compute.start();
  const Recipe recipe(flags, job);
  const data::Splits& splits = recipe.splits;
  const auto classifier = starting_model(engine, flags, recipe);
  std::vector<std::string> notes = splits.notes;
  notes.push_back(sizes_of(splits));
  notes.push_back(text("{} with {} parameters; {} at lr {}, batches of {}; {} backend on {}{}", recipe.card.model,
                       grouped_digits(classifier->parameter_count()), flags.optimizer, recipe.lr, recipe.batch_size,
                       engine.name, default_device(), job.size() > 1 ? text(", {} processes", job.size()) : ""));

  train::TrainOptions options = train_options(flags, engine, recipe);
  options.job = &job;
  std::string path;
  std::optional<train::RunFolder> folder;
  if (job.rank() == 0) {
    path = flags.out ? *flags.out : train::RunFolder::make_new("runs", std::string(to_string(recipe.card.model)));
    options.folder = &folder.emplace(path, flags.resume);
    std::ranges::for_each(notes, say);
  }

  // Where the test split is what each epoch scores, the last epoch's outputs serve the report.
  Scoreboard scores(recipe.card);
  std::int64_t scored_epoch = 0;
  if (!splits.validation) {
    options.on_validation_batch = [&](std::int64_t epoch, const TensorData& output, const TensorData& target) {
      if (std::exchange(scored_epoch, epoch) != epoch) scores = Scoreboard(recipe.card);
      scores.add(output, target);
    };
  }

  // A worker only pays where samples are slow to make; otherwise it would interrupt the kernels' threads.
  const int workers = flags.workers.value_or(splits.is_slow                      ? std::min(available_cores(), 8)
                                             : default_device() == Device::cpu() ? 0
                                                                                 : 1);
  const data::LoaderOptions in_order{.batch_size = std::max<std::int64_t>(1, recipe.batch_size / flags.accumulate),
                                     .workers = workers};
  const Batches train(
      splits.train,
      {.batch_size = recipe.batch_size, .shuffle = !flags.no_shuffle, .seed = flags.seed, .workers = workers});
  const train::TrainResult result = [&] {
    const train::StopSignals signals;
    return classifier->fit(train, Batches(splits.validation.value_or(splits.test), in_order), options);
  }();

  if (folder && result.signal != 0) say(text("stopped after step {}; {}", result.steps, resume_hint(flags, path)));
  if (result.signal != 0) return 128 + result.signal;
  if (!folder) return 0;
  if (scored_epoch == 0 || (flags.restore_best && result.best_epoch != scored_epoch)) {
    scores = Scoreboard(recipe.card);
    scores.add_all(classifier->predictor(), Batches(splits.test, in_order));
  }
  io::write_file(folder->file("report.html"), report_page(flags, recipe, notes, options, result, scores));
  announce(flags, options, result, scores);
  return 0;
}

}  // namespace

int run_command(const TrainFlags& flags) {
  if (flags.momentum != 0 && flags.optimizer != "sgd") throw UsageError("--momentum needs --optimizer sgd");
  if (flags.weight_average >= 1) throw UsageError("--weight-average must be below 1");
  if (flags.clip == 0) throw UsageError("--clip must be above 0");
#ifdef KILN_HAS_MPI
  train::MpiJob job;
  if (job.size() == 1) return train_in(job, flags);
  TrainFlags own = flags;
  own.compute.threads = flags.compute.threads.value_or(std::min(job.fair_threads(), default_thread_count()));
  if (own.compute.device == "cuda") own.compute.device = to_string(Device::cuda(job.local_rank()));
  const std::optional<std::string> warning = job.core_warning(*own.compute.threads);
  if (warning && job.rank() == 0) warn(*warning);
  return train_in(job, own);
#else
  return train_in(train::Communicator::alone(), flags);
#endif
}

}  // namespace kiln::cli
