#pragma once

#include "kiln/nn/convert.hpp"
#include "kiln/optim/clip.hpp"
#include "kiln/tensor/loss.hpp"
#include "kiln/train/averages.hpp"
#include "kiln/train/job_batch.hpp"
#include "kiln/train/loop.hpp"
#include "kiln/train/trained_state.hpp"

namespace kiln::detail {

/// The dtype and device of the model's first parameter.
template <class Model>
TensorOptions options_of_model(const Model& model) {
  std::optional<TensorOptions> first;
  nn::walk(model, [&](const std::string&, const nn::AnyParameter auto& parameter) {
    if (!first) first = parameter.options();
  });
  return first.value_or(TensorOptions());
}

template <std::size_t Rank, class Model>
auto input_for(const Model& model, const TensorData& input) {
  return Tensor<nn::BackendOf<Model>, Rank>::from(input, options_of_model(model));
}

}  // namespace kiln::detail

namespace kiln::train {

/// What an objective returns for one batch: the mean loss, and what metrics compare.
template <class B, std::size_t Rank>
struct Scored {
  Tensor<B, 0> loss;       ///< The mean over the batch.
  Tensor<B, Rank> output;  ///< The model's output, as metrics get it.
  TensorData target;       ///< What metrics compare that with.
  /// What the mean divides by, if that does not go with the number of samples. It decides how much this batch counts
  /// beside others. The trainer finds it by itself for `cross_entropy` and `nll_loss`.
  std::optional<double> weight = {};
};

/// Deduces the backend and the rank.
template <class B, std::size_t Rank>
Scored(Tensor<B, 0>, Tensor<B, Rank>, TensorData) -> Scored<B, Rank>;
/// The same with a weight.
template <class B, std::size_t Rank>
Scored(Tensor<B, 0>, Tensor<B, Rank>, TensorData, double) -> Scored<B, Rank>;

/// The objective of a classifier whose input batches have `Rank` axes: cross-entropy on a batch of examples,
/// which it moves to the model's device and dtype.
template <std::size_t Rank>
struct Classification {
  /// As in `cross_entropy`.
  double label_smoothing = 0;

  /// Scores logits [N, C, ...] against the classes [N, ...] in `batch.target`.
  template <class Model>
  auto operator()(const Model& model, const data::Example& batch) const {
    using B = nn::BackendOf<Model>;
    const auto logits = model.forward(detail::input_for<Rank>(model, batch.input));
    const auto labels = Tensor<B, decltype(logits)::rank - 1, Int>::from(batch.target, {DType::i64, logits.device()});
    return Scored{cross_entropy(logits, labels, {.label_smoothing = label_smoothing}), logits, batch.target};
  }
};

/// The same for a model that predicts numbers: the mean squared error.
template <std::size_t Rank>
struct Regression {
  /// Scores the output against `batch.target`, which has its shape. An output [N, 1] also takes a target [N].
  template <class Model>
  auto operator()(const Model& model, const data::Example& batch) const {
    auto output = model.forward(detail::input_for<Rank>(model, batch.input));
    const Shape& given = batch.target.shape();
    detail::require(output.shape() == given || output.shape() == given + Shape{1},
                    "Regression: the model's output is {}, but the target is {}", output.shape(), given);
    const TensorData target = batch.target.reshape(output.shape());
    return Scored{mse_loss(output, decltype(output)::from(target, output.options())), output, target};
  }
};

/// Trains a model that it refers to. `objective(model, batch)` returns a mean loss or a `Scored`. It is called with
/// the model itself to train and with `inner(model)` to evaluate, so it is a template or a generic lambda.
template <class Model, class Optimizer, class Objective>
class Trainer {
  static_assert(nn::Model<Model>,
                "Trainer needs a model that is a template on its backend, as in template <kiln::Backend B> struct Net, "
                "since it evaluates the model without Autodiff");

 public:
  /// `model` and `optimizer` must outlive the trainer.
  Trainer(Model& model, Optimizer& optimizer, Objective objective, TrainOptions options = {})
      : model_(model), optimizer_(optimizer), objective_(std::move(objective)), options_(std::move(options)) {}

  /// May be changed between calls of `fit`.
  TrainOptions& options() { return options_; }

  /// Trains for the epochs or steps of the options, or goes on from the checkpoint in their folder.
  template <class Batch>
  TrainResult fit(const data::Loader<Batch>& train) {
    Typed<Batch> learner(*this);
    return detail::fit(learner, train, nullptr, options_);
  }

  /// Scores `validation` after each epoch.
  template <class Batch>
  TrainResult fit(const data::Loader<Batch>& train, const data::Loader<Batch>& validation) {
    Typed<Batch> learner(*this);
    return detail::fit(learner, train, &validation, options_);
  }

  /// The loss and the metrics of the present weights, in evaluation mode. `on_batch` sees what the metrics see.
  template <class Batch>
  Scores evaluate(const data::Loader<Batch>& loader,
                  const std::function<void(const TensorData& output, const TensorData& target)>& on_batch = {}) {
    return detail::evaluate(Typed<Batch>(*this).scorer(), loader, options_.metrics, *options_.job, on_batch);
  }

  /// One optimizer step in one pass, as `fit` takes it. Returns the loss. If a gradient is not finite, it
  /// throws and takes no step.
  template <class Batch>
  double step(const Batch& batch) {
    const detail::Learner::Pass whole{&batch, 1.0 / options_.job->size()};
    const detail::StepReading reading = Typed<Batch>(*this).learn({&whole, 1}, true).read();
    if (reading.complaint) detail::fail("step: {}, at a loss of {}", *reading.complaint, reading.loss);
    return reading.loss;
  }

 private:
  using B = typename Optimizer::Backend;

  static auto loss_of(auto result) {
    if constexpr (AnyTensor<decltype(result)>)
      return result;
    else
      return std::move(result.loss);
  }

  static std::optional<detail::LossWeight> weight_of(const auto& result, const detail::LossWatcher& watcher) {
    if constexpr (requires {
                    { result.weight } -> std::convertible_to<std::optional<double>>;
                  }) {
      if (const std::optional<double> given = result.weight)
        return detail::LossWeight{.weight = *given, .is_uneven = true};
    }
    return watcher.result();
  }

  template <class Batch>
  class Typed final : public detail::Learner {
   public:
    explicit Typed(Trainer& trainer) : trainer_(trainer) {}

    SharedLoss learn(std::span<const Pass> passes, bool reads_at_once) override {
      Communicator& job = *trainer_.options_.job;
      std::optional<optim::LossScaler>& scaler = trainer_.options_.loss_scaler;
      detail::PassWeights weights;
      detail::GradientMean<B> mean;
      detail::PendingReading<B> pending;
      std::optional<detail::LossShare> own_share;
      std::optional<detail::GradientAverage<B>> average;
      const auto start_averaging = [&] {
        if (job.size() == 1 || average) return;
        own_share.emplace(job, weights.sample_share(), weights.weight());
        average.emplace(job, trainer_.model_, [&] { return own_share->get(); });
      };
      std::optional<detail::JobBatch> shared;
      if (job.size() > 1 && trainer_.options_.sync_batch_norm) shared.emplace(job, !passes.empty());
      for (const Pass& pass : passes) {
        std::optional<detail::LossWatcher> watcher;
        if (job.size() > 1 || passes.size() > 1) watcher.emplace();
        auto result = trainer_.objective_(std::as_const(trainer_.model_), *static_cast<const Batch*>(pass.batch));
        const double share = weights.add(pass.share, watcher ? weight_of(result, *watcher) : std::nullopt);
        watcher.reset();  // the backward pass may compute a loss again
        if (shared) shared->find_share(weights.sample_share(), weights.weight());
        if (share == 0) continue;
        const Tensor<B, 0> loss = loss_of(std::move(result));
        // The gradients of a single pass are final, so they travel while it runs.
        std::optional<detail::LeafWatcher<B>> sender;
        if (passes.size() == 1 && (!shared || shared->do_all_have_samples())) start_averaging();
        if (average) sender.emplace([&](std::uint64_t leaf, const auto& gradient) { average->give(leaf, gradient); });
        mean.add(scaler ? scaler->backward(loss) : loss.backward(), share);
        pending.add_loss(loss, share);
      }
      if (shared) shared->finish();
      start_averaging();
      Gradients<B> gradients = average ? average->finish(mean.take()) : mean.take();
      // A scaler expects some gradients to overflow.
      if (!scaler) pending.add_gradients(detail::named_leaves<B>(trainer_.model_), gradients);
      const auto reading = reads_at_once ? std::optional(pending.read()) : std::nullopt;
      // All processes have the same gradients by now, and so skip the same steps.
      const bool is_sound = scaler ? scaler->unscale(gradients) : !(reading && reading->complaint);
      if (is_sound) update(std::move(gradients));
      return {[reading, pending = std::move(pending)] { return reading ? *reading : pending.read(); },
              own_share ? own_share->get() : 1};
    }

    Device device() const override { return detail::options_of_model(trainer_.model_).device; }

    Scorer scorer() const override {
      return [&trainer = trainer_,
              model = std::make_shared<decltype(inner(trainer_.model_))>(inner(trainer_.model_))](const void* batch) {
        const detail::LossWatcher watcher;
        const auto result = trainer.objective_(std::as_const(*model), *static_cast<const Batch*>(batch));
        if constexpr (AnyTensor<decltype(result)>) {
          detail::require(trainer.options_.metrics.empty(), "Trainer: metrics need an objective that returns a Scored");
          return Outcome{item<double>(result), {}, {}, watcher.result()};
        } else {
          return Outcome{item<double>(result.loss), result.output.data(), result.target, weight_of(result, watcher)};
        }
      };
    }

    void set_lr_factor(double factor) override { trainer_.optimizer_.set_lr_factor(factor); }
    double lr() const override { return trainer_.optimizer_.lr(); }
    std::vector<double> base_rates() const override {
      if constexpr (requires { trainer_.optimizer_.base_rates(); }) return trainer_.optimizer_.base_rates();
      return {};
    }

    void update_average(double share) override { average_.update(detail::named_leaves<B>(trainer_.model_), share); }
    StateDict average() const override { return average_.state_dict(); }
    void load_average(const StateDict& state) override { average_.load_state_dict(state); }

    StateDict weights() const override { return detail::trained_state_of(trainer_.model_); }
    void load_weights(const StateDict& state) override { detail::load_trained_state(trainer_.model_, state); }
    bool has_lora() const override { return detail::has_lora(trainer_.model_); }
    std::uint64_t frozen_fingerprint() const override {
      return detail::frozen_fingerprint(trainer_.model_, trainer_.options_.unrounded_weights);
    }
    io::StoredTensors merged_weights() const override {
      return detail::merged_weights_of(trainer_.model_, trainer_.options_.unrounded_weights);
    }
    StateDict optimizer_state() const override {
      return detail::with_loss_scaler(trainer_.optimizer_.state_dict(), trainer_.options_.loss_scaler);
    }
    void load_optimizer_state(const StateDict& state) override {
      trainer_.optimizer_.load_state_dict(detail::without_loss_scaler(state, trainer_.options_.loss_scaler));
    }

   private:
    void update(Gradients<B> gradients) {
      if (const auto& limit = trainer_.options_.max_grad_norm) {
        gradients = nn::gradients_of(trainer_.model_, gradients);
        optim::clip_grad_norm(gradients, *limit);
      }
      trainer_.optimizer_.step(trainer_.model_, gradients);
    }

    Trainer& trainer_;
    detail::WeightAverage<B> average_;
  };

  Model& model_;
  Optimizer& optimizer_;
  Objective objective_;
  TrainOptions options_;
};

}  // namespace kiln::train
