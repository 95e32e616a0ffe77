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
};

}  // namespace train

namespace detail {

/// Replaces each array by the sum over all processes of `weight` times it. Arrays travel together in buckets.
void weighted_sum(train::Communicator& job, std::vector<TensorData>& arrays, double weight);
void broadcast_state(train::Communicator& job, StateDict& state);

/// This process's part of the batch: by its loss's `weight` if every process knows one and some are uneven, else
/// `sample_share`. A process with no samples passes a weight of 0.
double loss_share(train::Communicator& job, double sample_share, const std::optional<LossWeight>& weight);

template <class B>
using Leaves = std::vector<std::pair<const Primitive<B>*, nn::Usage>>;

template <class B>
void average_leaves(train::Communicator& job, const Leaves<B>& leaves, Gradients<B>& gradients, double share) {
  using Inner = typename B::Inner;
  // The last array counts who has which gradient, so that a parameter which nobody used gets no step.
  std::vector<TensorData> arrays;
  std::vector<float> has_gradient;
  for (const auto& [leaf, usage] : leaves) {
    const Value<Inner>* own = detail::find_gradient(gradients, *leaf);
    arrays.push_back(own != nullptr ? Inner::read(*own)
                                    : TensorData::full(B::meta(*leaf).shape, 0, B::meta(*leaf).dtype));
    has_gradient.push_back(own != nullptr ? 1 : 0);
  }
  arrays.push_back(TensorData::from(has_gradient, {std::ssize(has_gradient)}));
  weighted_sum(job, arrays, share);
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (arrays.back().values<float>()[i] == 0) continue;
    const auto& [leaf, usage] = leaves[i];
    Value<Inner> mean = Value<Inner>::from(arrays[i], B::meta(*leaf).device);
    // An optimizer lays the parameter out like its gradient.
    if (usage == nn::Usage::conv_weight) mean = apply<Inner>(op::ConvWeightLayout{}, std::move(mean));
    detail::by_leaf(gradients)[B::leaf_id(*leaf)] = std::move(mean);
  }
}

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
  detail::Leaves<B> leaves;
  nn::walk(model, [&](const std::string&, const nn::AnyParameter auto& parameter) {
    if (!parameter.is_frozen()) leaves.emplace_back(&parameter.primitive(), parameter.usage());
  });
  detail::average_leaves(job, leaves, gradients, share.value_or(1.0 / job.size()));
  return gradients;
}

}  // namespace train
}  // namespace kiln
