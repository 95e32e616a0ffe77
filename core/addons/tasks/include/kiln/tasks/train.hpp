#pragma once

#include "kiln/tasks/evaluate.hpp"
#include "kiln/tasks/trainer.hpp"

namespace kiln::tasks {

/// How the learning rate goes over a run.
enum class Schedule : std::uint8_t { cosine, constant };
constexpr auto names_of(Schedule) { return names("cosine", "constant"); }

/// The flags of `kiln train`. docs/program.md says how the data and the model decide those that are not set.
struct TrainOptions {  // NOLINT(clang-analyzer-optin.performance.Padding): users name the fields in this order.
  /// A file, a folder, "fashion-mnist" or "mnist". By default it is an embedded sample.
  std::string data = {};
  /// The name of an architecture in the registry.
  std::optional<std::string> model = {};
  /// The weights to start from, as `StoredModel` takes them.
  std::optional<std::string> init = {};
  /// The name of a task.
  std::optional<std::string> task = {};
  /// The run's folder. By default it is a new one under runs/.
  std::optional<std::string> out = {};
  /// Goes on from the checkpoint in `out`, if there is one.
  bool resume = false;

  InputOptions input = {};                        ///< How the data is read.
  std::vector<std::string> ignored_columns = {};  ///< Those of a table that are no features.
  std::vector<std::string> kept_columns = {};     ///< Those that are features, although they look like ids.
  data::Augmentation augment = {};                ///< Random changes to the training samples.
  models::ModelSizes sizes = {};                  ///< Of a new language model. Its context is that of `input`.

  std::optional<std::int64_t> epochs = {};      ///< Passes over the training data.
  std::optional<std::int64_t> steps = {};       ///< Overrides `epochs`.
  std::optional<std::int64_t> batch_size = {};  ///< Summed over all processes.
  Optimizer optimizer = Optimizer::adam;        ///< The method.
  std::optional<double> lr = {};                ///< The learning rate before the schedule.
  double momentum = 0;                          ///< Only for sgd.
  double weight_decay = 0;                      ///< As the method has it.
  Schedule schedule = Schedule::cosine;         ///< Over all steps.
  std::int64_t warmup_steps = 0;                ///< The learning rate rises from 0 over these.
  std::optional<double> max_grad_norm = {};     ///< The gradients' joint norm is clipped to this.
  std::optional<std::int64_t> accumulate = {};  ///< The passes that a batch is split into, to save memory.
  std::optional<double> weight_average = {};    ///< The decay of a moving average that is tested and saved.
  std::uint64_t seed = 0;                       ///< Of the new weights, the order and the held-out tenth.
  bool shuffle = true;                          ///< Whether each epoch has an order of its own.

  bool new_head = false;                  ///< Starts the last layer of `init` afresh.
  std::vector<std::string> freeze = {};   ///< Patterns of the parameters and statistics to leave alone.
  std::optional<std::int64_t> lora = {};  ///< Trains only updates of this rank to a transformer, and a new head.
  nn::Quantization quantize = nn::Quantization::none;  ///< How the frozen weights under `lora` are held.

  std::optional<std::string> monitor = {};            ///< "loss", or the metric that decides the best epoch.
  std::optional<std::int64_t> patience = {};          ///< Stops after this many epochs without a new best.
  bool restore_best = false;                          ///< Ends with the weights of the best epoch.
  std::optional<std::int64_t> checkpoint_every = {};  ///< In steps. There is one after each epoch anyway.

  std::optional<int> workers = {};                           ///< Threads that prepare batches.
  train::Communicator* job = &train::Communicator::alone();  ///< The processes that train together.
  bool local_batch_norm = false;                             ///< Each of them normalizes its own share of a batch.
  bool stops_on_signals = false;                             ///< Whether `train::StopSignals` applies.
  bool prints_progress = true;                               ///< Notes on the data, and a line for each epoch.
};

/// What `train` has left. Only rank 0 of a job has a folder.
struct TrainedRun {
  train::TrainResult result;            ///< Its epochs, and any signal that stopped it.
  std::string folder = {};              ///< `AnyModel::open` takes it.
  std::optional<Evaluation> test = {};  ///< Set, like the rest, once the run is complete.
  std::string weights_file = {};        ///< The final weights, with their card.
  std::string model_file = {};          ///< The same, or for an exported model the file that has its graph too.
  std::string adapter_folder = {};      ///< With `lora`, what has trained, as peft stores it.
  std::string report_file = {};         ///< A page with curves and mistakes.
  std::string sample = {};              ///< What a language model writes.
};

/// Reads the data, makes or loads a model for it on `backend`, trains and tests it, and writes the run's folder.
TrainedRun train(BackendChoice backend, const TrainOptions& options);

/// The same on backend `B`, which needs no `Autodiff`.
template <Backend B>
TrainedRun train(const TrainOptions& options) {
  return train(BackendChoice::of<B>(), options);
}

}  // namespace kiln::tasks
