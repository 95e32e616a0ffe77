#pragma once

#include "kiln/data/loader.hpp"
#include "kiln/optim/loss_scaler.hpp"
#include "kiln/optim/schedule.hpp"
#include "kiln/train/communicator.hpp"
#include "kiln/train/metrics.hpp"
#include "kiln/train/run_folder.hpp"
#include "kiln/train/step_reading.hpp"

/// The training loop, which is compiled once and knows no model. `Trainer` is its typed front.
namespace kiln {

namespace train {

/// "loss", and each metric under its name.
using Scores = std::map<std::string, double>;

/// Where training stands after a step.
struct StepReport {
  std::int64_t epoch = 0;         ///< Counted from 1.
  std::int64_t step = 0;          ///< Counted from 1, across epochs.
  std::int64_t epochs = 0;        ///< Of the whole run.
  std::int64_t steps = 0;         ///< Of the whole run.
  double loss = 0;                ///< The mean over this epoch so far.
  double samples_per_second = 0;  ///< In this epoch so far, over all processes.
  double seconds_left = 0;        ///< An estimate for the whole run.
  double step_loss = 0;           ///< That of this step alone.
};

/// What one epoch gave.
struct EpochReport {
  std::int64_t epoch = 0;            ///< Counted from 1.
  std::int64_t step = 0;             ///< The steps so far.
  double train_loss = 0;             ///< The mean over the epoch's batches, by their samples.
  Scores validation = {};            ///< Empty without validation data.
  double lr = 0;                     ///< That of the epoch's last step.
  double seconds = 0;                ///< The time of this epoch's steps.
  double communication_seconds = 0;  ///< The part of that spent on other processes.
  double samples_per_second = 0;     ///< Over all processes.

  /// One line of metrics.jsonl. The validation scores are called `SPLIT_loss` and so on.
  Json to_json(std::string_view split) const;
  /// Reads such a line.
  static EpochReport from_json(const Json& line, std::string_view split);
};

/// How a `Trainer` trains.
struct TrainOptions {
  /// Passes over the training data. A run that is resumed may be given more.
  std::int64_t epochs = 5;
  /// Overrides `epochs`, and counts optimizer steps across epochs.
  std::optional<std::int64_t> steps = {};
  /// The learning rate's factor for step `step` of `steps`, counted from 0.
  std::function<double(std::int64_t step, std::int64_t steps)> schedule = {};
  /// Watches the validation loss after each epoch. Its factor multiplies the schedule's.
  std::optional<optim::PlateauSchedule> plateau = {};
  /// Clips the gradients' joint norm to this before each step.
  std::optional<double> max_grad_norm = {};

  /// Scored on the validation data after each epoch.
  std::vector<Metric> metrics = {};
  /// The validation score that decides the best epoch: "loss", or a metric's name.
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

  /// The processes that train together.
  Communicator* job = &Communicator::alone();
  /// A line for each epoch on standard output, and on a terminal a progress bar on standard error.
  bool prints_progress = true;
  /// Called after each step. Only rank 0 calls it, and no checkpoint holds what it changes.
  std::function<void(const StepReport&)> on_step = {};
  /// The same after each epoch.
  std::function<void(const EpochReport&)> on_epoch = {};

  /// Splits each batch into this many passes and adds up their gradients, so that a large batch fits in memory.
  std::int64_t accumulate = 1;
  /// Over this many steps the learning rate rises in a line from 0. This multiplies the schedule's factor.
  std::int64_t warmup_steps = 0;
  /// The decay, such as 0.999, of a moving average of the parameters. The average is then what is validated and saved,
  /// and what the model holds at the end.
  std::optional<double> weight_average = {};
  /// At the end, the model and its weights file get the weights of the best epoch.
  bool restore_best = false;
  /// Lets a run be resumed with another learning rate, which is otherwise refused.
  bool allow_lr_change = false;
  /// What progress lines call the samples.
  std::string unit = "samples";
  /// Called on rank 0 with each batch's output and target while an epoch is validated, in the data's order.
  std::function<void(std::int64_t epoch, const TensorData& output, const TensorData& target)> on_validation_batch = {};
  /// For `Autocast` in f16. The trainer adapts it, keeps it in checkpoints, and skips the steps that overflow.
  std::optional<optim::LossScaler> loss_scaler = {};
  /// Reading a loss waits for the device, so those of this many steps are read together, and `on_step` is called for
  /// them then. By default 16 on a GPU without `on_step`, else 1. A job of several processes always reads each step's.
  std::optional<std::int64_t> loss_read_interval = {};
  /// Batch norm layers take their statistics from the whole batch of a `job`, like PyTorch's `SyncBatchNorm`, so that
  /// the result is that of one process. All processes must run the same layers. It excludes `accumulate`.
  bool sync_batch_norm = false;
  /// For LoRA over quantized weights: the file that they were loaded from. The weights file then has the updates merged
  /// into those, and not into the rounded ones.
  const io::StoredTensors* unrounded_weights = nullptr;
};

/// What `Trainer::fit` returns.
struct TrainResult {
  std::vector<EpochReport> epochs;  ///< Also those from before the run was resumed.
  std::int64_t steps = 0;           ///< The steps that were taken.
  double seconds = 0;               ///< Summed over all the processes that resumed this run.
  std::int64_t best_epoch = 0;      ///< Counted from 1; 0 without validation data.
  bool stopped_early = false;       ///< Whether `patience` ran out.
  int signal = 0;                   ///< The signal that stopped it, or 0.
};

}  // namespace train

namespace detail {

inline constexpr std::int64_t gpu_loss_read_interval = 16;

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
    /// It waits for the device.
    std::function<StepReading()> read;
    double share = 0;
  };

  /// A piece of a batch that is taken in one pass, with its share of the whole batch's samples.
  struct Pass {
    const void* batch = nullptr;
    double share = 0;
  };

  /// One optimizer step. There is no pass if this process has none of the samples. With `reads_at_once`, it waits for
  /// the device, and leaves out a step whose gradient is not finite.
  virtual SharedLoss learn(std::span<const Pass> passes, bool reads_at_once) = 0;
  virtual Device device() const = 0;
  /// Scores with the present weights, in evaluation mode and without gradients.
  virtual Scorer scorer() const = 0;
  virtual void set_lr_factor(double factor) = 0;
  virtual double lr() const = 0;
  /// Of the optimizer and its groups, without the schedule's factor; empty if the optimizer does not tell.
  virtual std::vector<double> base_rates() const = 0;

  /// Moves the weight average toward the parameters by `share`.
  virtual void update_average(double share) = 0;
  virtual StateDict average() const = 0;
  virtual void load_average(const StateDict& state) = 0;
  /// With LoRA, only those that train.
  virtual StateDict weights() const = 0;
  virtual void load_weights(const StateDict& state) = 0;
  virtual bool has_lora() const = 0;
  virtual std::uint64_t frozen_fingerprint() const = 0;
  /// All weights, with the updates of LoRA merged in.
  virtual io::StoredTensors merged_weights() const = 0;
  virtual StateDict optimizer_state() const = 0;
  virtual void load_optimizer_state(const StateDict& state) = 0;
};

/// An optimizer's state as a checkpoint has it, with that of the `scaler` if there is one.
StateDict with_loss_scaler(StateDict state, const std::optional<optim::LossScaler>& scaler);
/// The reverse. It sets `scaler` if both have one.
StateDict without_loss_scaler(StateDict state, std::optional<optim::LossScaler>& scaler);

train::Scores evaluate(const Learner::Scorer& scorer, const AnyLoader& loader,
                       const std::vector<train::Metric>& metrics, train::Communicator& job,
                       const std::function<void(const TensorData&, const TensorData&)>& on_batch = {});
train::TrainResult fit(Learner& learner, const AnyLoader& train, const AnyLoader* validation,
                       const train::TrainOptions& options);

}  // namespace detail
}  // namespace kiln
