#pragma once

#include "cli/scoreboard.hpp"
#include "cli/stored_model.hpp"

/// What every kind of training shares.
namespace kiln::cli {

/// What a command line of `train` has led to so far. Every process has one.
struct Training {
  const TrainFlags& flags;
  train::Communicator& job;
  Engine engine;
  /// What --init names.
  std::optional<StoredModel> first;
  /// The settings of the checkpoint that is resumed, if any.
  std::optional<Json> resumed;

  /// One of those, or null.
  const Json* resumed_setting(std::string_view name) const { return resumed ? resumed->find(name) : nullptr; }
  /// Whether the run that is resumed began before validation data was held out. It goes on with the data as it was.
  bool is_of_earlier_release() const;
  /// Whether the scores choose the weights. They must then come from other data than the test split.
  bool needs_validation() const;
};

/// These return the exit code.
int train_on_samples(Training& training);
int train_on_text(Training& training);

/// What the data and the model decide about a run.
struct Plan {
  ModelCard card;
  /// Null for a model without one.
  Json config = {};
  std::int64_t epochs = 5;
  std::int64_t batch_size = 64;
  double lr = 1e-3;
  /// The layers that were added to the first weights.
  std::vector<std::string> new_layers = {};
  /// Lines about the data, for the user.
  std::vector<std::string> notes = {};
  /// What must not change about the data when the run is resumed.
  Json data_settings = Json::object();
  /// What progress lines call the samples and the validation data.
  std::string unit = "samples";
  std::string validation_name = "test";
  /// False for a language model, which has only its loss.
  bool has_metrics = true;
  /// What makes the run's folder a model that Python opens.
  pretrained::FileContents model_files = {};

  OptimizerSpec optimizer(const TrainFlags& flags) const {
    return {parse_enum<OptimizerKind>(flags.optimizer), lr, flags.momentum, flags.weight_decay};
  }
};

/// One run, from opening its folder to the last line of output.
class Run {
 public:
  /// Applies --lora and --freeze to `network`, opens the folder, and prints the plan's notes.
  Run(const Training& training, const Plan& plan, Network& network);

  /// The loaders' options. Only the first is shuffled.
  data::LoaderOptions train_batches(int workers) const;
  data::LoaderOptions test_batches(int workers) const;

  /// Returns the exit code if this process has nothing more to do, because of a signal or its rank.
  std::optional<int> fit(const Batches& train, const Batches& validation);
  /// The figures of the final weights on `test`. Those of the last epoch serve if they are the same.
  Scoreboard scores_on(const Batches& test) const;
  /// The same for a model that has only its loss.
  double loss_on(const Batches& test) const;
  /// Writes the report, and prints the test figures: a `summary`, and for --json the members of `scores`.
  void finish(const std::string& page, const std::string& summary, Json scores) const;

  const std::vector<std::string>& notes() const { return notes_; }
  const train::TrainResult& result() const { return result_; }
  /// The loss of each step that this process took.
  const std::vector<double>& step_losses() const { return step_losses_; }

 private:
  void require_replaces_nothing() const;
  void write_model_files() const;
  train::TrainOptions train_options();
  Json fixed_settings() const;

  const Training& training_;
  const TrainFlags& flags_;
  const Plan& plan_;
  Network& network_;
  std::vector<std::string> notes_;
  std::vector<train::Metric> metrics_;
  std::string path_;
  std::optional<train::RunFolder> folder_;
  train::TrainResult result_;
  std::vector<double> step_losses_;
  Scoreboard last_scores_;
  std::int64_t scored_epoch_ = 0;
};

/// Throws at once if a step on a batch of this many `samples` cannot fit in memory.
void require_step_fits(const Training& training, const ModelSpec& model, std::int64_t samples);

/// Throws if any of the named flags was given, since it does not apply to `what`.
void require_absent(std::initializer_list<std::pair<std::string_view, bool>> flags, std::string_view what);

}  // namespace kiln::cli
