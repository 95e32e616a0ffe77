// One run, from opening its folder to writing its report.

#include <filesystem>

#include "data/reading.hpp"
#include "kiln/base/table.hpp"
#include "kiln/base/text.hpp"
#include "kiln/io/weights.hpp"
#include "kiln/train/trained_state.hpp"
#include "run_page.hpp"

namespace kiln::tasks {
namespace {

using detail::option;

void require_consistent(const TrainOptions& options) {
  using detail::require_usage;
  require_usage(options.momentum == 0 || options.optimizer == Optimizer::sgd, "{} needs {} sgd", option("momentum"),
                option("optimizer"));
  require_usage(options.weight_average < 1, "{} must be below 1", option("weight_average"));
  require_usage(options.max_grad_norm.value_or(1) > 0, "{} must be above 0", option("max_grad_norm"));
  require_usage(options.batch_size.value_or(1) > 0, "{} must be positive", option("batch_size"));
  require_usage(options.accumulate.value_or(1) > 0, "{} must be positive", option("accumulate"));
  require_usage(options.input.context.value_or(1) > 0, "{} must be positive", option("context"));
  require_usage(options.out || !options.resume, "{} needs {}", option("resume"), option("out"));
  require_usage(options.lora || options.quantize == nn::Quantization::none,
                "weights in {} have no gradients; train in f32 or bf16, or with {}",
                nn::Quantization::Kind(options.quantize), option("lora"));
  if (!options.init) {
    require_absent(
        {{"new_head", options.new_head}, {"lora", options.lora.has_value()}, {"freeze", !options.freeze.empty()}},
        "a model without " + option("init"));
  }
  if (options.init && options.out) detail::require_not_an_input(*options.out, {*options.init});
}

/// The task's usual metrics, and the one that is monitored.
std::vector<train::Metric> metrics_for(const Plan& plan) {
  std::vector<train::Metric> metrics = plan.task->metrics(plan.card);
  const std::string monitor = plan.options.monitor.value_or("loss");
  if (monitor == "loss" || std::ranges::count(metrics, monitor, &train::Metric::name) > 0) return metrics;
  const auto other = std::ranges::find(plan.task->more_metrics, monitor, &train::Metric::name);
  detail::require_usage(other != plan.task->more_metrics.end(), "{} {:.40} is no score for {}", option("monitor"),
                        monitor, plan.task->targets ? plan.task->name : "a language model");
  metrics.push_back(*other);
  return metrics;
}

std::int64_t count_parameters(const AnyModel& model, bool counts_frozen) {
  std::int64_t count = 0;
  nn::walk(model, [&](const std::string&, const nn::AnyParameter auto& parameter) {
    if (counts_frozen || !parameter.is_frozen()) count += parameter.numel();
  });
  return count;
}

/// The model with its first weights, and with only those parameters unfrozen that are to train.
AnyModel starting_model(BackendChoice backend, Plan& plan) {
  const TrainOptions& options = plan.options;
  plan.load_options.quantize = options.quantize;
  AnyModel model =
      plan.start ? AnyModel::load(backend, *plan.start, plan.load_options) : AnyModel::make(backend, plan.card);
  const BackendScope scope(backend);
  std::string size = detail::grouped_digits(count_parameters(model, true)) + " parameters";
  if (options.lora) {
    detail::require(plan.card.architecture().transformers.has_value(), "{} is for transformers, and {} is none",
                    option("lora"), plan.card.model);
    // Blocks are numbered, and heads are not.
    model.add_lora({.rank = *options.lora, .layers = "*.[0-9]*"});
    for (const std::string& layer : plan.new_layers) nn::freeze(model, layer, false);
  }
  for (const std::string& pattern : options.freeze) nn::freeze(model, pattern);
  if (options.lora) size += detail::text(", and {} to train", detail::grouped_digits(count_parameters(model, false)));
  const int processes = options.job->size();
  plan.notes.push_back(detail::text("{} with {}; {} at lr {}, batches of {}; {} backend on {}{}", plan.card.model, size,
                                    options.optimizer, plan.lr, plan.batch_size, backend.name(), default_device(),
                                    processes > 1 ? detail::text(", {} processes", processes) : ""));
  return model;
}

/// What must not change when a run is resumed. The trainer adds the steps.
Json fixed_settings(const Plan& plan, BackendChoice backend) {
  const TrainOptions& options = plan.options;
  Json settings = Json::object({{"model", plan.card.model},
                                {"task", plan.task->name},
                                {"backend", backend.name()},
                                {"precision", to_json(backend.precision())},
                                {"optimizer", to_json(options.optimizer)},
                                {"lr", plan.lr},
                                {"momentum", options.momentum},
                                {"weight_decay", options.weight_decay},
                                {"schedule", to_json(options.schedule)},
                                {"batch_size", plan.batch_size},
                                {"seed", options.seed},
                                {"no_shuffle", !options.shuffle},
                                {"augment", to_json(options.augment)},
                                {"freeze", to_json(options.freeze)},
                                {"patience", to_json(options.patience)},
                                {"lora", to_json(options.lora)}});
  if (options.quantize != nn::Quantization::none)
    settings = detail::with_setting(settings, "precision", to_json(nn::Quantization::Kind(options.quantize)));
  if (!plan.predates_validation_split()) settings.add("has_validation_split", plan.validation.has_value());
  for (const std::string& key : plan.data_settings.keys()) settings.add(key, plan.data_settings.at(key));
  if (plan.card.has_config()) settings.add("config", plan.card.config);
  return settings;
}

train::TrainOptions loop_options(const Plan& plan, BackendChoice backend) {
  const TrainOptions& options = plan.options;
  const std::vector<train::Metric> metrics = metrics_for(plan);
  train::TrainOptions loop{.epochs = options.epochs.value_or(plan.epochs),
                           .steps = options.steps,
                           .max_grad_norm = options.max_grad_norm,
                           .metrics = metrics,
                           .monitor = options.monitor.value_or(metrics.empty() ? "loss" : metrics[0].name),
                           .patience = options.patience,
                           .validation_name = plan.validation ? "val" : "test",
                           .checkpoint_every = options.checkpoint_every,
                           .settings = fixed_settings(plan, backend),
                           .metadata = plan.card.metadata(),
                           .job = options.job,
                           .prints_progress = options.prints_progress,
                           .accumulate = plan.accumulate,
                           .warmup_steps = options.warmup_steps,
                           .weight_average = options.weight_average,
                           .restore_best = options.restore_best,
                           .unit = plan.unit,
                           .sync_batch_norm = !options.local_batch_norm && plan.accumulate == 1};
  if (plan.start) loop.unrounded_weights = &plan.start->weights.file;
  if (backend.precision() == DType::f16) loop.loss_scaler.emplace();
  if (default_device() != Device::cpu()) loop.loss_read_interval = detail::gpu_loss_read_interval;
  if (options.schedule == Schedule::cosine)
    loop.schedule = [](std::int64_t step, std::int64_t steps) { return optim::CosineSchedule{steps}(step); };
  return loop;
}

class Run {
 public:
  Run(BackendChoice backend, const TrainOptions& options) : plan_(options), loop_(loop_options(plan_, backend)) {
    require_step_fits(plan_, backend);
    model_.emplace(starting_model(backend, plan_));
    if (options.lora) loop_.metadata = model_->card().metadata();  // it now counts this round
    trainer_.emplace(*model_, *plan_.task,
                     OptimizerOptions{options.optimizer, plan_.lr, options.momentum, options.weight_decay});
    if (options.job->rank() != 0) return;
    path_ = options.out ? *options.out : train::RunFolder::make_new("runs", plan_.card.model);
    loop_.folder = &folder_.emplace(path_, options.resume);
    if (!folder_->has_checkpoint()) require_replaces_nothing();
    for (const std::string& note : plan_.notes) say(note);
  }

  TrainedRun to_the_end() {
    TrainedRun run{.result = fit(), .folder = path_};
    if (folder_ && run.result.signal == 0) finish(run);
    return run;
  }

 private:
  void say(const std::string& line) const {
    if (!plan_.options.prints_progress) return;
    std::puts(detail::printable(line).c_str());
    std::fflush(stdout);
  }

  void require_replaces_nothing() const {
    const bool makes_a_model_folder = model_->exported() != nullptr || !plan_.model_files.empty();
    for (const char* name : {"model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json",
                             "model.onnx", "model.onnx.data", "model.pt2"}) {
      detail::require(!makes_a_model_folder || !std::filesystem::exists(folder_->file(name)),
                      "{} holds another model, in {}, which the run would damage; choose another {}", path_, name,
                      option("out"));
    }
    train::RunFolder::require_none_of({folder_->file("report.html")});
    for (const std::string_view name : pretrained::Adapter::file_names) {
      if (plan_.options.lora)
        train::RunFolder::require_none_of(
            {detail::text("{}/adapter/{}", path_, name), detail::text("{}/best_adapter/{}", path_, name)});
    }
    for (const auto& [name, content] : plan_.model_files) {
      const std::string path = folder_->file(name);
      if (std::filesystem::exists(path) && io::read_file(path) != content) train::RunFolder::require_none_of({path});
    }
  }

  /// This waits for the first checkpoint, so that a run which fails at once leaves nothing in the way of the next.
  void write_model_files() const {
    if (!folder_) return;
    pretrained::FileContents missing = plan_.model_files;
    std::erase_if(missing, [&](const auto& file) { return std::filesystem::exists(folder_->file(file.first)); });
    pretrained::write_files(path_, missing);
  }

  Batches batches_to_score(const Split& split) const {
    return split.batches(
        {.batch_size = std::max<std::int64_t>(1, plan_.batch_size / plan_.accumulate), .workers = plan_.workers});
  }

  void start_review() { review_ = plan_.task->review ? plan_.task->review(plan_.card) : nullptr; }

  train::TrainResult fit() {
    const TrainOptions& options = plan_.options;
    loop_.on_epoch = [this](const train::EpochReport&) {
      write_model_files();
      write_adapters();
    };
    if (loop_.metrics.empty())
      loop_.on_step = [this](const train::StepReport& step) { step_losses_.push_back(step.step_loss); };
    if (!plan_.validation) {
      loop_.on_validation_batch = [this](std::int64_t epoch, const TensorData& output, const TensorData& target) {
        if (std::exchange(reviewed_epoch_, epoch) != epoch) start_review();
        if (review_) review_->add(output, target);
      };
    }
    const Batches batches = plan_.train.batches(
        {.batch_size = plan_.batch_size, .shuffle = options.shuffle, .seed = options.seed, .workers = plan_.workers});
    const Batches validation = batches_to_score(plan_.validation.value_or(plan_.test));
    std::optional<train::StopSignals> signals;
    if (options.stops_on_signals) signals.emplace();
    train::TrainResult result = trainer_->fit(batches, validation, loop_);
    write_model_files();
    write_adapters();
    return result;
  }

  /// An epoch's own scores serve, if the test split was its validation data and its weights are the final ones.
  train::Scores test_scores(const train::TrainResult& result) {
    const std::int64_t epoch = plan_.options.restore_best ? result.best_epoch : std::ssize(result.epochs);
    const bool has_no_outputs = !plan_.task->targets;
    if (has_no_outputs) start_review();
    if (!plan_.validation && epoch > 0 && (reviewed_epoch_ == epoch || has_no_outputs))
      return result.epochs.at(static_cast<std::size_t>(epoch - 1)).validation;
    start_review();
    return trainer_->evaluate(batches_to_score(plan_.test), loop_.metrics, review_.get());
  }

  void write_adapter(const AnyModel& model, std::string_view name) const {
    pretrained::Adapter adapter = model.adapter();
    // A frozen head must not pass its rounding on to a base in f32.
    for (const auto& [weight, usage] : detail::quantized_weights(model)) {
      if (adapter.tensors.contains(weight))
        adapter.tensors[weight] = plan_.start->weights.file.tensors.at(weight).read();
    }
    adapter.save(folder_->file(name));
  }

  /// They are small, so a run that is stopped has them too.
  void write_adapters() const {
    if (!folder_ || !plan_.options.lora) return;
    if (std::filesystem::exists(folder_->best_weights_file())) {
      const io::StoredTensors best = io::weights_format.open(folder_->best_weights_file());
      // An earlier release saved that epoch with its updates merged in, and they cannot be taken out again.
      if (!detail::has_lora_tensors(best) && plan_.options.restore_best) return;
      if (detail::has_lora_tensors(best)) {
        const BackendScope scope = model_->scope();
        AnyModel twin = *model_;
        detail::load_trained_state(twin, best.read());
        write_adapter(twin, "best_adapter");
      }
    }
    write_adapter(*model_, "adapter");
  }

  void finish(TrainedRun& run) {
    const train::Scores scores = test_scores(run.result);
    run.test = {.scores = scores,
                .summary = summary_of(*plan_.task, scores),
                .samples = plan_.test.size,
                .has_test_split = !plan_.card.held_out && !plan_.test.corpus,
                .is_held_out = plan_.card.held_out || plan_.test.corpus};
    if (plan_.options.lora && std::filesystem::exists(folder_->file("adapter")))
      run.adapter_folder = folder_->file("adapter");
    else if (plan_.options.lora)
      say("an earlier release saved the best epoch with its updates merged in, so there is no adapter");
    report::Page page = run_page(plan_, loop_, run.result, scores, step_losses_);
    if (review_) run.sample = review_->write(page, *model_, plan_.test);
    run.report_file = folder_->file("report.html");
    io::write_file(run.report_file, page.html());
    run.model_file = run.weights_file = folder_->weights_file();
    if (const pretrained::ExportedModel* exported = model_->exported()) {
      run.model_file = folder_->file(exported->facts().file_name());
      exported->with_parameters(io::weights_format.read(run.weights_file).tensors)
          ->write(run.model_file, loop_.metadata);
    }
    if ((plan_.options.restore_best || plan_.options.patience) && !plan_.validation)
      say("this run began without a validation split, so the test split has chosen its epoch");
  }

  Plan plan_;
  train::TrainOptions loop_;
  std::optional<AnyModel> model_;
  std::optional<Trainer> trainer_;
  std::string path_;
  std::optional<train::RunFolder> folder_;
  std::vector<double> step_losses_;
  std::unique_ptr<Review> review_;
  std::int64_t reviewed_epoch_ = 0;
};

}  // namespace

TrainedRun train(BackendChoice backend, const TrainOptions& options) {
  require_consistent(options);
  return Run(backend, options).to_the_end();
}

}  // namespace kiln::tasks
