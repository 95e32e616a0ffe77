#include "cli/training/run.hpp"

#include <algorithm>
#include <filesystem>

#include "kiln/base/table.hpp"
#include "kiln/optim/schedule.hpp"

namespace kiln::cli {
namespace {

/// Runs of earlier releases lack this setting, and never get it.
constexpr std::string_view validation_setting = "whether --restore-best or --patience holds validation data out";

/// The task's usual metrics, of which the first is monitored by default, and the one that --monitor names.
std::vector<train::Metric> metrics_for(const TrainFlags& flags, const Plan& plan) {
  std::vector<train::Metric> metrics{train::accuracy()};
  const data::ColumnEncoding* target = plan.card.regression_target();
  if (!plan.has_metrics)
    metrics.clear();
  else if (target != nullptr)
    metrics = {train::root_mean_squared_error(target->deviation), train::mean_absolute_error(target->deviation),
               train::r2_score()};
  else if (flags.monitor == "f1" || flags.monitor == "auc")
    metrics.push_back(flags.monitor == "f1" ? train::f1_score() : train::roc_auc());
  if (flags.monitor && flags.monitor != "loss" &&
      std::ranges::count(metrics, *flags.monitor, &train::Metric::name) == 0) {
    throw UsageError(detail::text("--monitor {} is no score for {}", *flags.monitor,
                                  !plan.has_metrics   ? "a language model"
                                  : target != nullptr ? "regression"
                                                      : "classification"));
  }
  return metrics;
}

/// What to add to the command as it was typed.
std::string resume_hint(const TrainFlags& flags, const std::string& folder) {
  if (flags.resume) return "run the same command again to go on";
  // A folder that Kiln has named needs no quotes.
  return detail::text("add {}--resume to go on", flags.out ? "" : detail::text("--out {} ", folder));
}

}  // namespace

bool Training::is_of_earlier_release() const { return resumed && resumed_setting(validation_setting) == nullptr; }

bool Training::needs_validation() const { return (flags.restore_best || flags.patience) && !is_of_earlier_release(); }

Run::Run(const Training& training, const Plan& plan, Network& network)
    : training_(training),
      flags_(training.flags),
      plan_(plan),
      network_(network),
      notes_(plan.notes),
      metrics_(metrics_for(flags_, plan)),
      last_scores_(plan.card) {
  const std::int64_t parameters = network.parameter_count(false);
  if (flags_.lora) {
    network.add_lora(*flags_.lora);
    for (const std::string& layer : plan.new_layers) network.freeze(layer, false);
  }
  for (const std::string& pattern : flags_.freeze) network.freeze(pattern, true);
  const int processes = training.job.size();
  notes_.push_back(detail::text(
      "{} with {} parameters{}; {} at lr {}, batches of {}; {} backend on {}{}", plan.card.model,
      detail::grouped_digits(parameters),
      flags_.lora ? detail::text(", and {} to train", detail::grouped_digits(network.parameter_count(true))) : "",
      flags_.optimizer, plan.lr, plan.batch_size, training.engine.name, default_device(),
      processes > 1 ? detail::text(", {} processes", processes) : ""));
  if (training.job.rank() != 0) return;
  path_ = flags_.out ? *flags_.out : train::RunFolder::make_new("runs", std::string(to_string(plan.card.model)));
  folder_.emplace(path_, flags_.resume);
  if (!folder_->has_checkpoint()) require_replaces_nothing();
  std::ranges::for_each(notes_, say);
}

void Run::require_replaces_nothing() const {
  const bool makes_a_model_folder = plan_.card.model == ModelKind::onnx || !plan_.model_files.empty();
  for (const char* name : {"model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json",
                           "model.onnx", "model.onnx.data"}) {
    detail::require(!makes_a_model_folder || !std::filesystem::exists(folder_->file(name)),
                    "{} holds another model, in {}, which the run would damage; choose another --out", path_, name);
  }
  train::RunFolder::require_none_of({folder_->file("report.html")});
  for (const auto& [name, content] : plan_.model_files) {
    const std::string path = folder_->file(name);
    if (std::filesystem::exists(path) && io::read_file(path) != content) train::RunFolder::require_none_of({path});
  }
}

/// This waits for the first checkpoint, so that a run which fails at once leaves nothing in the way of the next.
void Run::write_model_files() const {
  if (!folder_) return;
  pretrained::FileContents missing = plan_.model_files;
  std::erase_if(missing, [&](const auto& file) { return std::filesystem::exists(folder_->file(file.first)); });
  pretrained::write_files(path_, missing);
}

data::LoaderOptions Run::train_batches(int workers) const {
  return {.batch_size = plan_.batch_size,
          .shuffle = !flags_.no_shuffle,
          .seed = flags_.seed,
          .workers = flags_.workers.value_or(workers)};
}

data::LoaderOptions Run::test_batches(int workers) const {
  return {.batch_size = std::max<std::int64_t>(1, plan_.batch_size / flags_.accumulate),
          .workers = flags_.workers.value_or(workers)};
}

/// What must not change when a run is resumed. The trainer adds the steps and the batch size.
Json Run::fixed_settings() const {
  Json settings = Json::object({{"--model", to_json(plan_.card.model)},
                                {"--backend", training_.engine.name},
                                {"--precision", flags_.compute.precision.value_or("f32")},
                                {"--optimizer", flags_.optimizer},
                                {"--lr", plan_.lr},
                                {"--momentum", flags_.momentum},
                                {"--weight-decay", flags_.weight_decay},
                                {"--schedule", flags_.schedule},
                                {"--batch-size", plan_.batch_size},
                                {"--seed", flags_.seed},
                                {"--no-shuffle", flags_.no_shuffle},
                                {"--augment", to_json(flags_.augment)},
                                {"--freeze", to_json(flags_.freeze)},
                                {"--patience", to_json(flags_.patience)}});
  if (facts_of(plan_.card.model).has_config) settings.add("--lora", to_json(flags_.lora));
  if (!training_.is_of_earlier_release()) settings.add(validation_setting, plan_.validation_name != "test");
  for (const std::string& key : plan_.data_settings.keys()) settings.add(key, plan_.data_settings.at(key));
  if (facts_of(plan_.card.model).has_config) settings.add("the model's config", plan_.config);
  return settings;
}

train::TrainOptions Run::train_options() {
  train::TrainOptions options{.epochs = plan_.epochs,
                              .steps = flags_.steps,
                              .max_grad_norm = flags_.clip,
                              .metrics = metrics_,
                              .monitor = flags_.monitor.value_or(metrics_.empty() ? "loss" : metrics_[0].name),
                              .patience = flags_.patience,
                              .validation_name = plan_.validation_name,
                              .folder = folder_ ? &*folder_ : nullptr,
                              .checkpoint_every = flags_.checkpoint_every,
                              .settings = fixed_settings(),
                              .metadata = plan_.card.metadata(plan_.config),
                              .job = &training_.job,
                              .accumulate = flags_.accumulate,
                              .warmup_steps = flags_.warmup,
                              .weight_average = flags_.weight_average,
                              .restore_best = flags_.restore_best,
                              .unit = plan_.unit,
                              .sync_batch_norm = !flags_.local_batch_norm && flags_.accumulate == 1};
  options.on_epoch = [this](const train::EpochReport&) { write_model_files(); };
  if (flags_.compute.precision == "f16") options.loss_scaler.emplace();
  if (default_device() != Device::cpu()) options.loss_read_interval = detail::gpu_loss_read_interval;
  if (flags_.schedule == "cosine")
    options.schedule = [](std::int64_t step, std::int64_t steps) { return optim::CosineSchedule{steps}(step); };
  if (!plan_.has_metrics) {
    options.on_step = [this](const train::StepReport& report) { step_losses_.push_back(report.step_loss); };
  } else if (plan_.validation_name == "test") {
    options.on_validation_batch = [this](std::int64_t epoch, const TensorData& output, const TensorData& target) {
      if (std::exchange(scored_epoch_, epoch) != epoch) last_scores_ = Scoreboard(plan_.card);
      last_scores_.add(output, target);
    };
  }
  return options;
}

std::optional<int> Run::fit(const Batches& train, const Batches& validation) {
  const train::StopSignals signals;
  result_ = network_.fit(train, validation, train_options());
  write_model_files();
  if (folder_ && result_.signal != 0)
    say(detail::text("stopped after step {}; {}", result_.steps, resume_hint(flags_, path_)));
  if (result_.signal != 0) return 128 + result_.signal;
  return folder_ ? std::nullopt : std::optional(0);
}

Scoreboard Run::scores_on(const Batches& test) const {
  if (scored_epoch_ != 0 && (!flags_.restore_best || result_.best_epoch == scored_epoch_)) return last_scores_;
  Scoreboard scores(plan_.card);
  scores.add_all(network_.predictor(), test);
  return scores;
}

double Run::loss_on(const Batches& test) const {
  if (plan_.validation_name != "test") return network_.mean_loss(test);
  const std::int64_t epoch = flags_.restore_best ? result_.best_epoch : std::ssize(result_.epochs);
  return result_.epochs.at(static_cast<std::size_t>(epoch - 1)).validation.at("loss");
}

void Run::finish(const std::string& page, const std::string& summary, Json scores) const {
  io::write_file(folder_->file("report.html"), page);
  std::string model_file = folder_->weights_file();
  if (plan_.card.model == ModelKind::onnx) {
    const io::TensorFile trained = io::weights_format.read(std::exchange(model_file, folder_->file("model.onnx")));
    training_.first->onnx_file->graph.write(model_file, trained.tensors, plan_.card.metadata({}));
  }
  const bool was_chosen_on_test = (flags_.restore_best || flags_.patience) && plan_.validation_name == "test";
  if (was_chosen_on_test) say("this run began without a validation split, so the test split has chosen its epoch");
  say(detail::text("{}, after {} steps in {:.1f} s", summary, result_.steps, result_.seconds));
  say(detail::text("wrote {} and {}", model_file, folder_->file("report.html")));
  if (!flags_.compute.json) return;
  scores.add("steps", result_.steps);
  scores.add("seconds", result_.seconds);
  scores.add("best_epoch", result_.best_epoch);
  scores.add("weights", folder_->weights_file());
  say(scores.dump());
}

void require_absent(std::initializer_list<std::pair<std::string_view, bool>> flags, std::string_view what) {
  for (const auto& [name, is_given] : flags) {
    if (is_given) throw UsageError(detail::text("{} does not apply to {}", name, what));
  }
}

}  // namespace kiln::cli
