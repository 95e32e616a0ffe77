#include "kiln/tasks/train.hpp"

#include "cli/commands/commands.hpp"
#include "kiln/base/machine.hpp"

#ifdef KILN_HAS_MPI
#include "kiln/train/mpi.hpp"
#endif

namespace kiln::cli {
namespace {

struct Train {
  ComputeFlags compute;
  tasks::TrainOptions options{.stops_on_signals = true};

  void add_to(CLI::App& app) {
    add_data_flags(app);
    add_start_flags(app);
    add_step_flags(app);
    add_run_flags(app);
    compute.add_to(app);
  }

  void add_data_flags(CLI::App& app) {
    app.add_option("--data", options.data, "A file or a folder, fashion-mnist or mnist; by default an embedded sample");
    app.add_option("--task", options.task, "By default that of --init, or classification")
        ->check(CLI::IsMember(tasks::task_names()));
    app.add_option("--label-column", options.input.label_column,
                   "The column to predict, by its heading or its number from 1");
    app.add_option("--ignore-column", options.ignored_columns, "A column that is no feature; may be repeated");
    app.add_option("--keep-column", options.kept_columns, "A feature that looks like ids; may be repeated");
    add_text_column(app, options.input.text_column);
    add_context(app, options.input.context);
    add_input(app, options.input);
    const auto take_changes = [this](const std::vector<std::string>& changes) {
      options.augment = {.flip = std::ranges::count(changes, "flip") > 0,
                         .crop = std::ranges::count(changes, "crop") > 0};
    };
    app.add_option_function<std::vector<std::string>>("--augment", take_changes, "Change training samples at random")
        ->delimiter(',')
        ->check(CLI::IsMember({"flip", "crop"}));
    app.add_flag_callback("--no-shuffle", [this] { options.shuffle = false; }, "Keep the data's order");
    app.add_option("--seed", options.seed)->check(not_negative());
    app.add_option("--workers", options.workers, "Threads that prepare batches")->check(CLI::Range(0, 256));
  }

  void add_start_flags(CLI::App& app) {
    add_model(app, options.model,
              "By default that of --init, or mlp for a table, gpt for a text, unet for masks, else cnn");
    add_sizes(app, options.sizes);
    CLI::Option* init =
        app.add_option("--init", options.init, "Start from a weights file, a model's folder or hf:OWNER/NAME");
    app.add_flag("--new-head", options.new_head, "Start the last layer afresh")->needs(init);
    app.add_option("--lora", options.lora, "Train only updates of this rank to a transformer's blocks, and a new head")
        ->check(count_up_to(4096))
        ->needs(init);
    app.add_option("--freeze", options.freeze, "Leave matching parameters and statistics alone, such as 'layer*'")
        ->delimiter(',')
        ->needs(init);
  }

  void add_step_flags(CLI::App& app) {
    app.add_option("--epochs", options.epochs, "By default 5; more for a small table, and fewer for text")
        ->check(count_up_to());
    app.add_option("--steps", options.steps, "Optimizer steps across epochs; overrides --epochs")->check(count_up_to());
    app.add_option("--batch-size", options.batch_size,
                   "Summed over all processes; by default 64, or less for tables, masks and text")
        ->check(count_up_to());
    add_enum(app, "--optimizer", options.optimizer, "");
    app.add_option("--lr", options.lr, "The learning rate; by default 0.001, or what suits the data")
        ->check(not_negative());
    app.add_option("--momentum", options.momentum, "For sgd")->check(not_negative());
    app.add_option("--weight-decay", options.weight_decay)->check(not_negative());
    add_enum(app, "--schedule", options.schedule, "");
    app.add_option("--warmup", options.warmup_steps, "Raise the learning rate from 0 over this many steps")
        ->check(CLI::Range(0, INT32_MAX).description(""));
    app.add_option("--clip", options.max_grad_norm, "Clip the gradients' joint norm to this")->check(not_negative());
    app.add_option("--accumulate", options.accumulate, "Split each batch into this many passes, to save memory")
        ->check(count_up_to(4096));
    app.add_option("--weight-average", options.weight_average,
                   "Test and save a moving average with this decay, such as 0.999")
        ->check(not_negative());
    app.add_flag("--local-batch-norm", options.local_batch_norm,
                 "In several processes, normalize each one's share of a batch by itself, which is faster");
  }

  void add_run_flags(CLI::App& app) {
    CLI::Option* out =
        app.add_option("--out", options.out, "The run's folder; by default a new one under runs/")->take_last();
    app.add_flag("--resume", options.resume, "Continue from the last checkpoint in --out, or start if there is none")
        ->needs(out);
    app.add_option("--checkpoint-every", options.checkpoint_every, "In steps; there is always one after each epoch")
        ->check(count_up_to());
    app.add_option("--monitor", options.monitor,
                   "The score that decides the best epoch: loss, accuracy, f1, auc, iou, rmse, mae or r2; by default "
                   "the task's first");
    app.add_flag("--restore-best", options.restore_best, "End with the weights of the best epoch");
    app.add_option("--patience", options.patience, "Stop after this many epochs without a better score")
        ->check(count_up_to());
  }

  void run() {
    // An exception inside a job would abort the other processes.
    if (const int signal = train_in_job()) throw Exit{128 + signal};
  }

  /// Returns the signal that stopped it, or 0.
  int train_in_job() {
#ifdef KILN_HAS_MPI
    train::MpiJob job;
    options.job = &job;
    if (job.size() > 1) {
      compute.threads = compute.threads.value_or(std::min(job.fair_threads(), default_thread_count()));
      compute.local_rank = job.local_rank();
      const std::optional<std::string> warning = job.core_warning(*compute.threads);
      if (warning && job.rank() == 0) warn(*warning);
    }
#else
    detail::require_all_joined(1, "this Kiln was built without MPI");
#endif
    options.input.threads = compute.threads;
    options.quantize = compute.quantize().value_or(nn::Quantization::none);
    const tasks::TrainedRun trained = tasks::train(compute.start(/*needs_gradients=*/!options.lora), options);
    if (trained.test) say_results(trained);
    if (trained.result.signal != 0 && !trained.folder.empty())
      say(detail::text("stopped after step {}; {}", trained.result.steps, resume_hint(trained.folder)));
    return trained.result.signal;
  }

  /// What to add to the command as it was typed.
  std::string resume_hint(const std::string& folder) const {
    if (options.resume) return "run the same command again to go on";
    // A folder that Kiln has named needs no quotes.
    return detail::text("add {}--resume to go on", options.out ? "" : detail::text("--out {} ", folder));
  }

  void say_results(const tasks::TrainedRun& trained) const {
    const train::TrainResult& result = trained.result;
    if (!trained.sample.empty()) stream(detail::text("\n{}\n\n", trained.sample));
    say(detail::text("{}, after {} steps in {:.1f} s", trained.test->summary, result.steps, result.seconds));
    const std::string adapter = trained.adapter_folder.empty() ? "" : ", " + trained.adapter_folder;
    say(detail::text("wrote {}{} and {}", trained.model_file, adapter, trained.report_file));
    if (!compute.json) return;
    Json line = test_scores(trained.test->scores);
    line.add("steps", result.steps);
    line.add("seconds", result.seconds);
    line.add("best_epoch", result.best_epoch);
    line.add("weights", trained.weights_file);
    if (!trained.adapter_folder.empty()) line.add("adapter", trained.adapter_folder);
    say(line.dump());
  }
};

}  // namespace

void define_train(CLI::App& app) { define<Train>(app); }

}  // namespace kiln::cli
