#include "kiln/train/job_batch.hpp"

namespace kiln::detail {

JobBatch::JobBatch(train::Communicator& job, bool has_samples) : job_(job), has_samples_(has_samples) {
  TensorData idle = TensorData::from<double>({has_samples ? 0.0 : 1.0}, {1});
  job.sum(idle);
  do_all_have_samples_ = idle.item<double>() == 0;
}

/// Returns how many values the next sum has, or 0 after the last. A process without samples passes 0.
std::int64_t JobBatch::announce(std::int64_t count) {
  TensorData all = TensorData::from<double>({static_cast<double>(count), has_samples_ ? 1.0 : 0}, {2});
  job_.sum(all);
  const std::span<const double> sums = all.values<double>();
  return sums[1] == 0 ? 0 : static_cast<std::int64_t>(sums[0] / sums[1]);
}

void JobBatch::sum(TensorData& values) {
  if (!do_all_have_samples_) announce(values.shape().numel());
  job_.sum(values);
}

void JobBatch::add_parts(std::vector<double>& values) {
  is_used_ = true;
  TensorData sums = TensorData::from(values, {std::ssize(values)});
  sum(sums);
  values = sums.to_vector<double>();
}

void JobBatch::find_share(double sample_share, const std::optional<LossWeight>& weight) {
  if (!is_used_) return;
  share_ = LossShare(*this, sample_share, weight).get();
  require(*share_ > 0 && (!weight || weight->weight > 0),
          "Trainer: sync_batch_norm needs a label that counts in each process's part of a batch, and one has none; "
          "take larger batches, or turn it off");
}

double JobBatch::share() const {
  require(share_.has_value(),
          "Trainer: with sync_batch_norm, the objective cannot run a backward pass through a batch norm");
  return share_.value_or(0);
}

void JobBatch::finish() {
  if (do_all_have_samples_) return;
  while (const std::int64_t count = announce(0)) {
    TensorData zeros = TensorData::full({count}, 0, DType::f64);
    job_.sum(zeros);
  }
}

}  // namespace kiln::detail
