#pragma once

#include "kiln/nn/shared_batch.hpp"
#include "kiln/train/communicator.hpp"

namespace kiln::detail {

/// One step's batch, shared among the processes of a job.
///
/// A short batch may leave a process without samples. That one runs no layer, so the others announce each sum to it,
/// and it adds zeros.
class JobBatch final : public SharedBatch, private train::Communicator {
 public:
  JobBatch(train::Communicator& job, bool has_samples);

  /// If not, no other sum may come before `finish`.
  bool do_all_have_samples() const { return do_all_have_samples_; }
  /// Between the forward and the backward pass. It takes what `LossShare` does.
  void find_share(double sample_share, const std::optional<LossWeight>& weight);
  /// After the backward pass. A process without samples does all its work here.
  void finish();

  void add_parts(std::vector<double>& values) override;
  double share() const override;

 private:
  void sum(TensorData& values) override;
  std::int64_t announce(std::int64_t count);

  train::Communicator& job_;
  bool has_samples_;
  bool do_all_have_samples_ = true;
  bool is_used_ = false;
  std::optional<double> share_;
};

}  // namespace kiln::detail
