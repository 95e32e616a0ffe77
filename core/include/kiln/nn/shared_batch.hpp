#pragma once

#include "kiln/base/tensor_data.hpp"

namespace kiln::detail {

/// A batch of which this process has only a part. While one lives, the batch norms that this thread trains take their
/// statistics from the whole, like PyTorch's `SyncBatchNorm`.
class SharedBatch {
 public:
  SharedBatch(const SharedBatch&) = delete;
  SharedBatch& operator=(const SharedBatch&) = delete;

  /// Null if there is none.
  static SharedBatch* active();

  /// Replaces each value by its sum over all parts.
  virtual void add_parts(std::vector<double>& values) = 0;
  /// The factor that this part's gradients get when they are averaged. Only the backward pass knows it.
  virtual double share() const = 0;

 protected:
  SharedBatch();
  virtual ~SharedBatch();

 private:
  SharedBatch* outer_;
};

/// The arithmetic on channels that turns a batch norm over one part into that over the whole batch. Each array has
/// a row [C] for each quantity.
class SharedStatistics {
 public:
  /// `own` has the mean and the inverse standard deviation of this part's `count` values in each channel.
  SharedStatistics(SharedBatch& batch, std::int64_t count, const TensorData& own, double eps);

  std::int64_t count() const { return count_; }
  /// The mean, the variance with `eps` added, and the stretch: the whole's inverse standard deviation over the part's.
  TensorData whole() const;

  /// With the weight stretched, the part's own input gradient lacks `weight * (slope * (x - its mean) + offset)`. From
  /// the gradients of the weight and the bias, as a batch norm over the part alone has them, this gives the slope, the
  /// offset and the weight's gradient.
  TensorData correction(const TensorData& own_gradients) const;

 private:
  struct Channel {
    double own_mean;
    double own_inverse_std;
    double mean = 0;
    double inverse_std = 0;
  };

  std::int64_t own_count_;
  std::int64_t count_ = 0;
  std::vector<Channel> channels_;
};

template <class Handle>
struct SharedNormResult {
  Handle output;
  Handle mean;
  Handle inverse_std;
  std::int64_t count;
};

/// Specialised for `Autodiff`, with `run(batch, x, weight, bias, eps)`.
template <class B>
struct SharedBatchNorm {};

}  // namespace kiln::detail
