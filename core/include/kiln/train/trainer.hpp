#pragma once

#include "kiln/nn/convert.hpp"
#include "kiln/optim/clip.hpp"
#include "kiln/tensor/loss.hpp"
#include "kiln/train/loop.hpp"

namespace kiln::train {

/// What an objective returns for one batch: the mean loss, and what metrics compare.
template <class B, std::size_t Rank>
struct Scored {
  Tensor<B, 0> loss;
  Tensor<B, Rank> output;
  TensorData target;
  /// What the mean divides by, if that does not go with the number of samples. It decides how much this batch counts
  /// beside others. The trainer finds it by itself for `cross_entropy` and `nll_loss`.
  std::optional<double> weight = {};
};

template <class B, std::size_t Rank>
Scored(Tensor<B, 0>, Tensor<B, Rank>, TensorData) -> Scored<B, Rank>;
template <class B, std::size_t Rank>
Scored(Tensor<B, 0>, Tensor<B, Rank>, TensorData, double) -> Scored<B, Rank>;

/// The objective of a classifier whose input batches have `Rank` axes: cross-entropy on a batch of examples,
/// which it moves to the model's device and dtype.
template <std::size_t Rank>
struct Classification {
  double label_smoothing = 0;

  template <class Model>
  auto operator()(const Model& model, const data::Example& batch) const {
    using B = nn::BackendOf<Model>;
    std::optional<TensorOptions> like_model;
    nn::walk(model, [&](const std::string&, const nn::AnyParameter auto& parameter) {
      if (!like_model) like_model = parameter.options();
    });
    const auto logits = model.forward(Tensor<B, Rank>::from(batch.input, like_model.value_or(TensorOptions())));
    const auto labels = Tensor<B, decltype(logits)::rank - 1, Int>::from(batch.target, {DType::i64, logits.device()});
    return Scored{cross_entropy(logits, labels, {.label_smoothing = label_smoothing}), logits, batch.target};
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
  Trainer(Model& model, Optimizer& optimizer, Objective objective, TrainOptions options = {})
      : model_(model), optimizer_(optimizer), objective_(std::move(objective)), options_(std::move(options)) {}

  TrainOptions& options() { return options_; }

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

  template <class Batch>
  Scores evaluate(const data::Loader<Batch>& loader) {
    return detail::evaluate(Typed<Batch>(*this).scorer(), loader, options_.metrics, *options_.job);
  }

  /// One optimizer step, as `fit` takes it. Returns the loss.
  template <class Batch>
  double step(const Batch& batch) {
    return Typed<Batch>(*this).learn(&batch, 1.0 / options_.job->size()).loss;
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

    SharedLoss learn(const void* batch, double share) override {
      Communicator& job = *trainer_.options_.job;
      std::optional<Tensor<B, 0>> loss;
      std::optional<detail::LossWeight> weight = detail::LossWeight();
      if (batch != nullptr) {
        std::optional<detail::LossWatcher> watcher;
        if (job.size() > 1) watcher.emplace();
        auto result = trainer_.objective_(std::as_const(trainer_.model_), *static_cast<const Batch*>(batch));
        if (watcher) weight = weight_of(result, *watcher);
        loss = loss_of(std::move(result));
      }
      if (job.size() > 1) share = detail::loss_share(job, share, weight);
      Gradients<B> gradients = average_gradients(job, trainer_.model_, loss ? loss->backward() : Gradients<B>(), share);
      if (const auto& limit = trainer_.options_.max_grad_norm) {
        gradients = nn::gradients_of(trainer_.model_, gradients);
        optim::clip_grad_norm(gradients, *limit);
      }
      trainer_.optimizer_.step(trainer_.model_, gradients);
      return {loss ? item<double>(*loss) : 0, share};
    }

    Scorer scorer() const override {
      return [&trainer = trainer_, model = std::make_shared<nn::OnBackend<Model, typename B::Inner>>(
                                       inner(trainer_.model_))](const void* batch) {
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
    StateDict weights() const override { return nn::state_dict(trainer_.model_); }
    void load_weights(const StateDict& state) override { nn::load_state_dict(trainer_.model_, state); }
    StateDict optimizer_state() const override { return trainer_.optimizer_.state_dict(); }
    void load_optimizer_state(const StateDict& state) override { trainer_.optimizer_.load_state_dict(state); }

   private:
    Trainer& trainer_;
  };

  Model& model_;
  Optimizer& optimizer_;
  Objective objective_;
  TrainOptions options_;
};

}  // namespace kiln::train
