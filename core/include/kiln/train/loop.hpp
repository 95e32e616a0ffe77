#pragma once

#include "kiln/data/loader.hpp"
#include "kiln/optim/schedule.hpp"
#include "kiln/train/communicator.hpp"
#include "kiln/train/run_folder.hpp"

/// The training loop, which is compiled once and knows no model. `Trainer` is its typed front.
namespace kiln {

namespace train {

/// A figure for evaluation, where more is better. `total` sums it over the samples of one batch.
struct Metric {
  std::string name;
  std::function<double(const TensorData& output, const TensorData& target)> total;
};

/// The share of samples, or of pixels, whose greatest output along axis 1 is at the target's class.
Metric accuracy();

/// Means over samples: "loss", and each metric under its name.
using Scores = std::map<std::string, double>;

struct StepReport {
  /// Counted from 1, like `step`.
  std::int64_t epoch = 0;
  std::int64_t step = 0;
  std::int64_t epochs = 0;
  std::int64_t steps = 0;
  /// The mean over this epoch so far.
  double loss = 0;
  double samples_per_second = 0;
  double seconds_left = 0;
};

struct EpochReport {
  std::int64_t epoch = 0;
  std::int64_t step = 0;
  double train_loss = 0;
  /// Empty without validation data.
  Scores validation = {};
  double lr = 0;
  /// The time of this epoch's steps, and the part of it spent on other processes.
  double seconds = 0;
  double communication_seconds = 0;
  double samples_per_second = 0;

  /// One line of metrics.jsonl. The validation scores are called `SPLIT_loss` and so on.
  Json to_json(std::string_view split) const;
  static EpochReport from_json(const Json& line, std::string_view split);
};

struct TrainOptions {
  std::int64_t epochs = 5;
  /// Overrides `epochs`, and counts optimizer steps across epochs.
  std::optional<std::int64_t> steps = {};
  /// The learning rate's factor for step `step` of `steps`, counted from 0.
  std::function<double(std::int64_t step, std::int64_t steps)> schedule = {};
  /// Watches the validation loss after each epoch. Its factor multiplies the schedule's.
  std::optional<optim::PlateauSchedule> plateau = {};
  std::optional<double> max_grad_norm = {};
  std::vector<Metric> metrics = {};

  /// The validation score that decides the best epoch.
  std::string monitor = "loss";
  /// Stops after this many epochs without a new best.
  std::optional<std::int64_t> patience = {};
  /// What output calls the validation data.
  std::string validation_name = "val";

  /// Where weights, metrics and checkpoints go. A checkpoint that is there is continued. Only rank 0 has one.
  const RunFolder* folder = nullptr;
  /// In steps. There is one at the end of each epoch anyway.
  std::optional<std::int64_t> checkpoint_every = {};
  /// An object that is kept in the checkpoint. Resuming is refused if a member differs.
  Json settings = Json::object();
  /// Goes into the weights files.
  io::Metadata metadata = {};

  Communicator* job = &Communicator::alone();
  /// A line for each epoch on standard output, and on a terminal a progress bar on standard error.
  bool prints_progress = true;
  /// For watching. Only rank 0 calls these, and no checkpoint holds what they change.
  std::function<void(const StepReport&)> on_step = {};
  std::function<void(const EpochReport&)> on_epoch = {};
};

struct TrainResult {
  std::vector<EpochReport> epochs;
  std::int64_t steps = 0;
  /// Summed over all the processes that resumed this run.
  double seconds = 0;
  std::int64_t best_epoch = 0;
  bool stopped_early = false;
  /// The signal that stopped it, or 0.
  int signal = 0;
};

}  // namespace train

namespace detail {

/// What the loop needs of a model, an optimizer and an objective. A batch is whatever the loader makes.
class Learner {
 public:
  struct Outcome {
    double loss = 0;
    TensorData output;
    TensorData target;
    std::optional<LossWeight> weight = {};
  };
  using Scorer = std::function<Outcome(const void* batch)>;

  Learner() = default;
  Learner(const Learner&) = delete;
  Learner& operator=(const Learner&) = delete;
  virtual ~Learner() = default;

  /// One process's mean loss, and its part of the whole batch's.
  struct SharedLoss {
    double loss = 0;
    double share = 0;
  };

  /// `batch` is null if this process's share of the samples is 0.
  virtual SharedLoss learn(const void* batch, double sample_share) = 0;
  /// Scores with the present weights, in evaluation mode and without gradients.
  virtual Scorer scorer() const = 0;
  virtual void set_lr_factor(double factor) = 0;
  virtual double lr() const = 0;
  virtual StateDict weights() const = 0;
  virtual void load_weights(const StateDict& state) = 0;
  virtual StateDict optimizer_state() const = 0;
  virtual void load_optimizer_state(const StateDict& state) = 0;
};

train::Scores evaluate(const Learner::Scorer& scorer, const AnyLoader& loader,
                       const std::vector<train::Metric>& metrics, train::Communicator& job);
train::TrainResult fit(Learner& learner, const AnyLoader& train, const AnyLoader* validation,
                       const train::TrainOptions& options);

}  // namespace detail
}  // namespace kiln
