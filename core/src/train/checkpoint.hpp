#pragma once

#include "kiln/train/loop.hpp"

namespace kiln::detail {

/// Where a run stands. With the weights and the optimizer's state, this is all that resuming needs: the order of
/// the data and the schedule follow from the step.
struct RunState {
  static constexpr std::string_view type_name = "RunState";
  std::int64_t step = 0;
  std::uint64_t random_state = 0;
  double seconds = 0;

  /// Sums over the epoch so far.
  double epoch_loss = 0;
  double epoch_samples = 0;
  double epoch_seconds = 0;
  double epoch_communication_seconds = 0;

  std::int64_t best_epoch = 0;
  double best_score = 0;
  bool stopped_early = false;
  /// The lines of metrics.jsonl.
  std::vector<std::string> history = {};
  /// Version 1 of the checkpoint has none of the fields from here on.
  std::optional<std::int64_t> best_step = {};
  double start_time = 0;
  /// The length of the run when this was saved.
  std::int64_t planned_steps = 0;
};

/// What must not change when a run is resumed. Both are objects.
struct RunSettings {
  /// `TrainOptions::settings`.
  Json given;
  Json trainer;
};

/// Those of a checkpoint of version 1 or 2, which had one object with sentences for keys.
RunSettings migrated_settings(const Json& old);

/// The seed that `loader` names. If it names none, a resumed run keeps its own, and all processes take rank 0's.
std::uint64_t seed_of_run(const AnyLoader& loader, const train::RunFolder* folder, train::Communicator& job);

void save_checkpoint(const train::RunFolder& folder, const StateDict& weights, const Learner& learner,
                     const RunState& state, const RunSettings& settings);

/// `state` as rank 0 has it. The others need not know its names and shapes.
StateDict from_rank_0(train::Communicator& job, StateDict state);

/// Gives every process the weights of rank 0.
void share_weights(train::Communicator& job, Learner& learner);

/// Continues from the folder's checkpoint if it has one. Every process calls this, and only rank 0 has a folder.
/// All end up with the weights of rank 0.
RunState restore_checkpoint(const train::RunFolder* folder, Learner& learner, const RunSettings& settings,
                            bool allows_lr_change, train::Communicator& job);

}  // namespace kiln::detail
