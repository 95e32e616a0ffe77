#include "kiln/nn/shared_batch.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kiln::detail {
namespace {

thread_local SharedBatch* active_shared_batch = nullptr;

std::array<std::vector<double>, 2> two_rows_of(const TensorData& matrix) {
  const std::vector<double> all = matrix.to_vector<double>();
  const auto middle = all.begin() + matrix.shape()[1];
  return {std::vector(all.begin(), middle), std::vector(middle, all.end())};
}

TensorData from_rows(std::initializer_list<std::vector<double>> rows) {
  std::vector<double> all;
  for (const std::vector<double>& row : rows) all.insert(all.end(), row.begin(), row.end());
  return TensorData::from(all, {std::ssize(rows), std::ssize(*rows.begin())});
}

}  // namespace

SharedBatch::SharedBatch() : outer_(std::exchange(active_shared_batch, this)) {}
SharedBatch::~SharedBatch() { active_shared_batch = outer_; }
SharedBatch* SharedBatch::active() { return active_shared_batch; }

SharedStatistics::SharedStatistics(SharedBatch& batch, std::int64_t count, const TensorData& own, double eps)
    : own_count_(count) {
  const auto [means, inverse_stds] = two_rows_of(own);
  const auto weight = static_cast<double>(count);
  std::vector<double> sums;
  for (std::size_t c = 0; c < means.size(); ++c) {
    channels_.push_back({means[c], inverse_stds[c]});
    const double variance = count == 1 ? eps : 1 / (inverse_stds[c] * inverse_stds[c]);
    sums.push_back(weight * means[c]);
    sums.push_back(weight * (variance + means[c] * means[c]));
  }
  sums.push_back(weight);
  batch.add_parts(sums);
  count_ = static_cast<std::int64_t>(sums.back());
  require(count_ > 1, "batch_norm: training needs more than one value for each channel, in all processes together");
  for (std::size_t c = 0; c < channels_.size(); ++c) {
    const double whole_mean = channels_[c].mean = sums[2 * c] / sums.back();
    channels_[c].inverse_std = 1 / std::sqrt(std::max(sums[2 * c + 1] / sums.back() - whole_mean * whole_mean, eps));
  }
}

TensorData SharedStatistics::whole() const {
  std::vector<double> mean;
  std::vector<double> variance;
  std::vector<double> stretch;
  for (const Channel& channel : channels_) {
    mean.push_back(channel.mean);
    variance.push_back(1 / (channel.inverse_std * channel.inverse_std));
    stretch.push_back(channel.inverse_std / channel.own_inverse_std);
  }
  return from_rows({mean, variance, stretch});
}

// A batch norm's input gradient is weight * inverse_std * (g - mean(g) - z * mean(g * z)), where z is the standardized
// input. The whole's z is stretch * (the part's z) + shift.
TensorData SharedStatistics::correction(const TensorData& own_gradients) const {
  SharedBatch* batch = SharedBatch::active();
  require(batch != nullptr,
          "batch_norm: statistics that processes share have gradients only within the trainer's step");
  const auto [own_gz, own_g] = two_rows_of(own_gradients);
  const std::size_t size = channels_.size();
  const auto stretch = [&](std::size_t c) { return channels_[c].inverse_std / channels_[c].own_inverse_std; };
  const auto shift = [&](std::size_t c) {
    return (channels_[c].own_mean - channels_[c].mean) * channels_[c].inverse_std;
  };

  std::vector<double> gz(size);
  std::vector<double> sums(2 * size);
  for (std::size_t c = 0; c < size; ++c) {
    gz[c] = stretch(c) * own_gz[c] + shift(c) * own_g[c];
    sums[2 * c] = batch->share() * own_g[c];
    sums[2 * c + 1] = batch->share() * gz[c];
  }
  batch->add_parts(sums);

  const double divisor = static_cast<double>(count_) * batch->share();
  const auto own_count = static_cast<double>(own_count_);
  std::vector<double> slope(size);
  std::vector<double> offset(size);
  for (std::size_t c = 0; c < size; ++c) {
    const Channel& channel = channels_[c];
    const double mean_g = sums[2 * c] / divisor;
    const double mean_gz = sums[2 * c + 1] / divisor;
    slope[c] = channel.inverse_std * channel.own_inverse_std * (own_gz[c] / own_count - stretch(c) * mean_gz);
    offset[c] = channel.inverse_std * (own_g[c] / own_count - mean_g - shift(c) * mean_gz);
  }
  return from_rows({slope, offset, gz});
}

}  // namespace kiln::detail
