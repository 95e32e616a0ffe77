#include "kiln/nn/shared_batch.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kiln::detail {
namespace {

thread_local SharedBatch* active_shared_batch = nullptr;

}  // namespace

SharedBatch::SharedBatch() : outer_(std::exchange(active_shared_batch, this)) {}
SharedBatch::~SharedBatch() { active_shared_batch = outer_; }
SharedBatch* SharedBatch::active() { return active_shared_batch; }

SharedStatistics::SharedStatistics(SharedBatch& batch, std::int64_t count, const TensorData& mean,
                                   const TensorData& inverse_std, double eps)
    : own_count_(count) {
  const std::vector<double> means = mean.to_vector<double>();
  const std::vector<double> inverse_stds = inverse_std.to_vector<double>();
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

TensorData SharedStatistics::each(double (*value)(const Channel&)) const {
  std::vector<double> values(channels_.size());
  std::ranges::transform(channels_, values.begin(), value);
  return TensorData::from(values, {std::ssize(values)});
}

TensorData SharedStatistics::mean() const {
  return each([](const Channel& channel) { return channel.mean; });
}

TensorData SharedStatistics::variance() const {
  return each([](const Channel& channel) { return 1 / (channel.inverse_std * channel.inverse_std); });
}

TensorData SharedStatistics::stretch() const {
  return each([](const Channel& channel) { return channel.inverse_std / channel.own_inverse_std; });
}

// A batch norm's input gradient is weight * inverse_std * (g - mean(g) - z * mean(g * z)), where z is the standardized
// input. The whole's z is stretch * (the part's z) + shift.
SharedStatistics::Correction SharedStatistics::correction(const TensorData& weight_gradient,
                                                          const TensorData& bias_gradient) const {
  SharedBatch* batch = SharedBatch::active();
  require(batch != nullptr,
          "batch_norm: statistics that processes share have gradients only within the trainer's step");
  const std::vector<double> own_gz = weight_gradient.to_vector<double>();
  const std::vector<double> own_g = bias_gradient.to_vector<double>();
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
  const Shape shape{std::ssize(channels_)};
  return {TensorData::from(slope, shape), TensorData::from(offset, shape), TensorData::from(gz, shape)};
}

}  // namespace kiln::detail
