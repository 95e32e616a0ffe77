#include <algorithm>
#include <cstdlib>

#include "cli/trained_model.hpp"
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

data::Splits open_data(const TrainFlags& flags, ModelKind model) {
  data::OpenOptions options = flags.input.options(model);
  options.augmentation = {.flip = std::ranges::count(flags.augment, "flip") > 0,
                          .crop = std::ranges::count(flags.augment, "crop") > 0};
  options.seed = flags.seed;
  data::Splits splits = data::open_splits(flags.data, options);
  splits.notes.push_back(text("{} samples to train on, {}{} to test on; each is {}, of {} classes",
                              grouped_digits(splits.train.size()),
                              splits.validation ? grouped_digits(splits.validation->size()) + " to validate on, " : "",
                              grouped_digits(splits.test.size()), splits.train.sample_shape(), splits.classes.size()));
  return splits;
}

std::unique_ptr<Classifier> starting_model(const Engine& engine, const TrainFlags& flags, const ModelSpec& spec) {
  seed(flags.seed);
  auto classifier = engine.make_classifier(
      spec, {parse_enum<OptimizerKind>(flags.optimizer), flags.lr, flags.momentum, flags.weight_decay});
  if (flags.init) {
    const StateDict weights = io::weights_format.read(*flags.init).tensors;
    const std::string head(facts_of(spec.kind).head);
    try {
      classifier->load(weights, {.skip = flags.new_head ? std::optional(head) : std::nullopt});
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
Json fixed_settings(const TrainFlags& flags, const Engine& engine, const data::Splits& splits) {
  const std::uint64_t validation = splits.validation ? splits.validation->fingerprint() : 0;
  return Json::object({{"--model", flags.model},
                       {"--backend", engine.name},
                       {"--optimizer", flags.optimizer},
                       {"--lr", flags.lr},
                       {"--momentum", flags.momentum},
                       {"--weight-decay", flags.weight_decay},
                       {"--schedule", flags.schedule},
                       {"--batch-size", flags.batch_size},
                       {"--seed", flags.seed},
                       {"--no-shuffle", flags.no_shuffle},
                       {"--augment", to_json(flags.augment)},
                       {"--freeze", to_json(flags.freeze)},
                       {"--patience", to_json(flags.patience)},
                       {"the preprocessing", to_json(splits.preprocessing)},
                       {"the sample shape", to_json(splits.train.sample_shape())},
                       {"the stored shape", to_json(splits.train.samples().stored_shape())},
                       {"the checksum of --data",
                        text("{:016x}", splits.train.fingerprint() + 3 * splits.test.fingerprint() + 5 * validation)}});
}

train::TrainOptions train_options(const TrainFlags& flags, const Engine& engine, const data::Splits& splits,
                                  ModelKind model) {
  train::TrainOptions options{.epochs = flags.epochs,
                              .steps = flags.steps,
                              .metrics = {train::accuracy()},
                              .monitor = "accuracy",
                              .patience = flags.patience,
                              .validation_name = splits.validation ? "val" : "test",
                              .checkpoint_every = flags.checkpoint_every,
                              .settings = fixed_settings(flags, engine, splits),
                              .metadata = ModelCard{model, splits.train.sample_shape(), splits.classes,
                                                    splits.preprocessing, splits.train.samples().stored_shape()}
                                              .metadata()};
  if (flags.schedule == "cosine")
    options.schedule = [](std::int64_t step, std::int64_t steps) { return optim::CosineSchedule{steps}(step); };
  return options;
}

void finish(const TrainFlags& flags, const train::RunFolder& folder, const train::Report& report) {
  io::write_file(folder.file("report.html"), train::report_html(report));
  const train::TrainResult& result = report.result;
  if (result.stopped_early)
    say(text("stopped early: no better {} accuracy since epoch {}", report.validation_name, result.best_epoch));
  say(text("test accuracy {:.4f}, test loss {:.4f}, after {} steps in {:.1f} s", report.confusion.accuracy(),
           report.confusion.loss(), result.steps, result.seconds));
  say(text("wrote {} and {}", folder.weights_file(), folder.file("report.html")));
  if (!flags.compute.json) return;
  say(Json::object({{"test_accuracy", report.confusion.accuracy()},
                    {"test_loss", report.confusion.loss()},
                    {"steps", result.steps},
                    {"seconds", result.seconds},
                    {"best_epoch", result.best_epoch},
                    {"weights", folder.weights_file()}})
          .dump());
}

int train_in(train::Communicator& job, const TrainFlags& flags) {
  const Engine& engine = flags.compute.start();
  const auto model = parse_enum<ModelKind>(flags.model);
  const data::Splits splits = open_data(flags, model);
  const auto classifier =
      starting_model(engine, flags, {model, splits.train.sample_shape(), std::ssize(splits.classes)});
  std::vector<std::string> notes = splits.notes;
  notes.push_back(text("{} with {} parameters; {} at lr {}, batches of {}; {} backend on {}{}", model,
                       grouped_digits(classifier->parameter_count()), flags.optimizer, flags.lr, flags.batch_size,
                       engine.name, default_device(), job.size() > 1 ? text(", {} processes", job.size()) : ""));

  train::TrainOptions options = train_options(flags, engine, splits, model);
  options.job = &job;
  std::optional<train::RunFolder> folder;
  if (job.rank() == 0) {
    options.folder =
        &folder.emplace(flags.out ? *flags.out : train::RunFolder::make_new("runs", flags.model), flags.resume);
    std::ranges::for_each(notes, say);
  }

  // A worker only pays where samples are slow to make; otherwise it would interrupt the kernels' threads.
  const int workers = flags.workers.value_or(splits.is_slow                      ? std::min(available_cores(), 8)
                                             : default_device() == Device::cpu() ? 0
                                                                                 : 1);
  const data::LoaderOptions in_order{.batch_size = flags.batch_size, .workers = workers};
  const Batches train(
      splits.train,
      {.batch_size = flags.batch_size, .shuffle = !flags.no_shuffle, .seed = flags.seed, .workers = workers});
  const train::TrainResult result = [&] {
    const train::StopSignals signals;
    return classifier->fit(train, Batches(splits.validation.value_or(splits.test), in_order), options);
  }();

  if (folder && result.signal != 0)
    say(text("stopped after step {}; add --out {} --resume to go on", result.steps, folder->file("")));
  if (result.signal != 0) return 128 + result.signal;
  if (folder) {
    finish(flags, *folder,
           {text("{} on {}", model, flags.data.empty() ? "the Fashion-MNIST sample" : flags.data), notes, result,
            options.validation_name, splits.classes, classify(classifier->predictor(), Batches(splits.test, in_order)),
            splits.test});
  }
  return 0;
}

}  // namespace

int run_command(const TrainFlags& flags) {
  if (flags.momentum != 0 && flags.optimizer != "sgd") throw UsageError("--momentum needs --optimizer sgd");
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
