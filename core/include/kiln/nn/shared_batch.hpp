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

/// The arithmetic on channels that turns a batch norm over one part into that over the whole batch. All arrays are [C].
class SharedStatistics {
 public:
  /// `mean` and `inverse_std` are those of this part's `count` values in each channel.
  SharedStatistics(SharedBatch& batch, std::int64_t count, const TensorData& mean, const TensorData& inverse_std,
                   double eps);

  std::int64_t count() const { return count_; }
  TensorData mean() const;
  /// With `eps` added.
  TensorData variance() const;
  /// The whole's inverse standard deviation over the part's.
  TensorData stretch() const;

  /// With the weight stretched, the part's own input gradient lacks `weight * (slope * (x - its mean) + offset)`.
  struct Correction {
    TensorData slope;
    TensorData offset;
    TensorData weight_gradient;
  };
  /// Takes the gradients of the weight and the bias, as a batch norm over the part alone has them.
  Correction correction(const TensorData& weight_gradient, const TensorData& bias_gradient) const;

 private:
  struct Channel {
    double own_mean;
    double own_inverse_std;
    double mean = 0;
    double inverse_std = 0;
  };

  TensorData each(double (*value)(const Channel&)) const;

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
