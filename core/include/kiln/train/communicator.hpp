#pragma once

#include "kiln/nn/module.hpp"
#include "kiln/tensor/gradients.hpp"
#include "kiln/tensor/loss_weights.hpp"

/// Training one model in several processes.
namespace kiln {

namespace train {

/// The processes of a job. Each must make the same calls in the same order. This base class is a job of one.
class Communicator {
 public:
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  /// The job of this process alone.
  static Communicator& alone();

  /// This process, counted from 0.
  virtual int rank() const { return 0; }
  /// The number of processes.
  virtual int size() const { return 1; }
  /// Replaces an f32 or f64 array by its sum over all processes.
  virtual void sum(TensorData& /*values*/) {}
  /// Gives every process the bytes of rank 0, which must be as many.
  virtual void broadcast(std::span<std::byte> /*bytes*/) {}
  /// The time spent in `sum` and `broadcast` so far, waiting for other processes included.
  virtual double seconds() const { return 0; }

  /// `sum`, which may go on in the background. `values` must stay where it is, and unread, until `finish_sums`.
  virtual void start_sum(TensorData& values) { sum(values); }
  /// Lets the sums that have been started make progress. Processes need not call this alike.
  virtual void advance_sums() {}
  /// Waits for them.
  virtual void finish_sums() {}
};

}  // namespace train

namespace detail {

void broadcast_state(train::Communicator& job, StateDict& state);

/// This process's part of the batch: by its loss's `weight` if every process knows one and some are uneven, else
/// `sample_share`. A process with no samples passes a weight of 0. It is waited for only when it is first needed.
class LossShare {
 public:
  LossShare(train::Communicator& job, double sample_share, const std::optional<LossWeight>& weight);
  LossShare(const LossShare&) = delete;
  LossShare& operator=(const LossShare&) = delete;
  ~LossShare() = default;

  double get();

 private:
  train::Communicator& job_;
  double sample_share_;
  double own_weight_;
  TensorData sums_;
  std::optional<double> share_;
};

/// Sums arrays over all processes, each times its process's weight. They travel in buckets. All processes send those
/// in the same order, each as soon as it has the bucket's arrays.
class BucketedSum {
 public:
  BucketedSum(train::Communicator& job, std::vector<TensorMeta> metas, std::function<double()> weight);

  void give(std::size_t array, TensorData values);
  bool has(std::size_t array) const { return arrays_[array].is_given; }
  /// Sends the rest, with zeros for what was not given. An array that no process gave has no sum.
  std::vector<std::optional<TensorData>> finish();

 private:
  struct Member {
    TensorMeta meta;
    std::size_t bucket;
    std::int64_t start;
    bool is_given = false;
    TensorData values = {};
  };
  struct Bucket {
    DType dtype;
    std::size_t first;
    std::size_t last = first;
    std::int64_t size = 0;
    TensorData sums = {};
  };

  bool is_complete(const Bucket& bucket) const;
  void send_next();

  train::Communicator& job_;
  std::function<double()> weight_;
  std::vector<Member> arrays_;
  std::vector<Bucket> buckets_;
  std::size_t sent_ = 0;
};

/// Averages the gradients of a model's parameters over all processes.
template <class B>
class GradientAverage {
 public:
  template <class Model>
  GradientAverage(train::Communicator& job, const Model& model, std::function<double()> share)
      : leaves_(leaves_of(model)), sum_(job, metas(), std::move(share)) {
    for (std::size_t i = 0; i < leaves_.size(); ++i) places_.emplace(leaves_[i].id, i);
  }

  /// For a gradient that is final before the others are.
  void give(std::uint64_t leaf, const Value<typename B::Inner>& gradient) {
    const auto place = places_.find(leaf);
    if (place != places_.end() && !sum_.has(place->second)) sum_.give(place->second, Inner::read(gradient));
  }

  Gradients<B> finish(Gradients<B> gradients) {
    for (const auto& [leaf, gradient] : by_leaf(gradients)) give(leaf, gradient);
    const std::vector<std::optional<TensorData>> sums = sum_.finish();
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      if (!sums[i]) continue;  // a parameter that nobody used gets no step
      Value<Inner> mean = Value<Inner>::from(*sums[i], leaves_[i].meta.device);
      // An optimizer lays the parameter out like its gradient.
      if (leaves_[i].usage == nn::Usage::conv_weight) mean = apply<Inner>(op::ConvWeightLayout{}, std::move(mean));
      by_leaf(gradients)[leaves_[i].id] = std::move(mean);
    }
    return gradients;
  }

 private:
  using Inner = typename B::Inner;

  struct Leaf {
    std::uint64_t id;
    TensorMeta meta;
    nn::Usage usage;
  };

  /// The last layer first, since the backward pass reaches that first.
  static std::vector<Leaf> leaves_of(const auto& model) {
    std::vector<Leaf> leaves;
    nn::walk(model, [&](const std::string&, const nn::AnyParameter auto& parameter) {
      if (!parameter.is_frozen())
        leaves.push_back({B::leaf_id(parameter.primitive()), parameter.meta(), parameter.usage()});
    });
    return {leaves.rbegin(), leaves.rend()};
  }

  std::vector<TensorMeta> metas() const {
    std::vector<TensorMeta> all;
    all.reserve(leaves_.size());
    for (const Leaf& leaf : leaves_) all.push_back(leaf.meta);
    return all;
  }

  std::vector<Leaf> leaves_;
  std::map<std::uint64_t, std::size_t> places_;
  BucketedSum sum_;
};

}  // namespace detail

namespace train {

/// Gives every process the parameters and buffers of rank 0.
template <class Model>
void broadcast_model(Communicator& job, Model& model) {
  if (job.size() == 1) return;
  StateDict state = nn::state_dict(model);
  detail::broadcast_state(job, state);
  nn::load_state_dict(model, state);
}

/// `weight` over its sum in all processes. With ignored labels or class weights, a mean loss divides by the sum of its
/// labels' weights, and this of that sum is the share for `average_gradients`.
double share_of(Communicator& job, double weight);

/// The gradients of the whole batch, from those of each process's mean loss. `share` is this process's part of what
/// the whole batch's mean divides by, which is usually its samples; by default all parts are equal.
template <class Model, class B>
Gradients<B> average_gradients(Communicator& job, const Model& model, Gradients<B> gradients,
                               std::optional<double> share = {}) {
  if (job.size() == 1) return gradients;
  if (share == 0) gradients = {};  // the mean over no labels is NaN
  return detail::GradientAverage<B>(job, model, [&] { return share.value_or(1.0 / job.size()); })
      .finish(std::move(gradients));
}

}  // namespace train

namespace detail {
/// The `text` of rank 0, in every process.
std::string broadcast_text(train::Communicator& job, std::string text);
}  // namespace detail
}  // namespace kiln
