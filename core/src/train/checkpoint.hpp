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
};

void save_checkpoint(const train::RunFolder& folder, const StateDict& weights, const StateDict& optimizer,
                     const RunState& state, const Json& settings);

/// Gives every process the weights of rank 0.
void share_weights(train::Communicator& job, Learner& learner);

/// Continues from the folder's checkpoint if it has one. Every process calls this, and only rank 0 has a folder.
/// All end up with the weights of rank 0.
RunState restore_checkpoint(const train::RunFolder* folder, Learner& learner, const Json& settings,
                            train::Communicator& job);

}  // namespace kiln::detail
