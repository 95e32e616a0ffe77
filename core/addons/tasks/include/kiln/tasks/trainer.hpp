#pragma once

#include "kiln/tasks/task.hpp"

namespace kiln::tasks {

/// The optimizers that can be chosen at run time.
enum class Optimizer : std::uint8_t { adam, adamw, sgd };
constexpr auto names_of(Optimizer) { return names("adam", "adamw", "sgd"); }

/// One of them, with its settings.
struct OptimizerOptions {
  Optimizer method = Optimizer::adam;  ///< Which it is.
  double lr = 1e-3;                    ///< The learning rate.
  double momentum = 0;                 ///< Only for sgd.
  double weight_decay = 0;             ///< As the method has it.
};

/// A `train::Trainer` for an `AnyModel` and a `Task`, with an optimizer of its own. It needs no scope.
class Trainer {
 public:
  /// `model` and `task` must outlive it.
  Trainer(AnyModel& model, const Task& task, const OptimizerOptions& optimizer = {});
  ~Trainer();
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// As `train::Trainer::fit`.
  train::TrainResult fit(const Batches& batches, const Batches& validation, const train::TrainOptions& options);
  /// The loss and the `metrics` of the present weights, in this process alone. A `review` sees each batch.
  train::Scores evaluate(const Batches& batches, const std::vector<train::Metric>& metrics, Review* review = nullptr);
  /// One optimizer step. Returns the loss.
  double step(const data::Example& batch);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace kiln::tasks
