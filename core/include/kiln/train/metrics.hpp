#pragma once

#include <functional>
#include <memory>
#include <string>

#include "kiln/base/tensor_data.hpp"

/// Scores for evaluation. Each compares a model's output with the target, batch by batch, on the host.
namespace kiln {
namespace detail {

/// An accumulator of any type.
class AnyAccumulator {
 public:
  AnyAccumulator() = default;
  AnyAccumulator(const AnyAccumulator&) = delete;
  AnyAccumulator& operator=(const AnyAccumulator&) = delete;
  virtual ~AnyAccumulator() = default;

  virtual void add(const TensorData& output, const TensorData& target) = 0;
  virtual double result() = 0;
};

template <class A>
class HeldAccumulator final : public AnyAccumulator {
 public:
  explicit HeldAccumulator(A empty) : held_(std::move(empty)) {}
  void add(const TensorData& output, const TensorData& target) override { held_.add(output, target); }
  double result() override { return held_.result(); }

 private:
  A held_;
};

}  // namespace detail

namespace train {

/// Which way a metric improves. It decides the best epoch, and when to stop early.
enum class Better : std::uint8_t {
  higher,  ///< As for an accuracy.
  lower,   ///< As for an error.
};

/// A figure for evaluation. Give `total` for a mean over samples, or call `metric` for any other.
struct Metric {
  /// Its name in `Scores`, in the run's files and for `TrainOptions::monitor`.
  std::string name;
  /// The figure's sum over the samples of one batch.
  std::function<double(const TensorData& output, const TensorData& target)> total;
  /// Which way it improves.
  Better better = Better::higher;
  /// What a batch adds to the divisor, if that is not its number of samples.
  std::function<double(const TensorData& target)> count = {};
  /// Makes an empty accumulator, which then stands in the place of `total`. `metric` sets this.
  std::function<std::unique_ptr<detail::AnyAccumulator>()> start = {};
};

/// A type that takes in batches with `add(output, target)`, and then gives its figure with `result()`.
template <class A>
concept Accumulator = std::copy_constructible<A> && requires(A accumulator, const TensorData& data) {
  accumulator.add(data, data);
  { accumulator.result() } -> std::convertible_to<double>;
};

/// A metric that is no mean over samples. Each evaluation starts from a copy of `empty`, which sees every batch in
/// order, also with several processes.
template <Accumulator A>
Metric metric(std::string name, Better better, A empty) {
  return {.name = std::move(name), .total = {}, .better = better, .start = [empty = std::move(empty)] {
            return std::make_unique<detail::HeldAccumulator<A>>(empty);
          }};
}

/// "accuracy": the share of samples, or of pixels, whose greatest output [N, C, ...] is at the target's class [N, ...].
/// Negative classes are left out, as `cross_entropy` leaves out -100.
Metric accuracy();

/// "f1": that of class 1 for logits [N, 2], or for one logit for each label. With more classes, the mean over those
/// that occur or are predicted, as scikit-learn's "macro".
Metric f1_score();

/// "iou": the intersection over the union of each class's cells, for the outputs of `accuracy`. It is the mean over
/// the classes that occur or are predicted.
Metric mean_iou();

/// "auc": the area under the ROC curve, for the outputs of `f1_score`. With more classes, the mean of each that occurs
/// against the rest. It keeps every output, and is NaN if only one class occurs.
Metric roc_auc();

/// "mae": the mean absolute error of an output against a target of its shape. [N, 1] may meet [N]. The result is
/// multiplied by `scale`, which gives standardised targets their units back.
Metric mean_absolute_error(double scale = 1);

/// "rmse": the root of the mean squared error, with the same operands and `scale`.
Metric root_mean_squared_error(double scale = 1);

/// "r2": 1 less the squared error as a share of the target's variance, averaged over the target's columns.
Metric r2_score();

}  // namespace train
}  // namespace kiln
