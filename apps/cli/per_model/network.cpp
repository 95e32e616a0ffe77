// Compiled once for each model and backend, which KILN_MODEL and KILN_BACKEND name.

#include KILN_BACKEND_HEADER
#include KILN_MODEL_HEADER
#include "cli/optimizer.hpp"
#include "kiln/autodiff.hpp"
#include "kiln/train/trainer.hpp"

namespace kiln::cli {
namespace {

using Base = KILN_BACKEND;
using Training = Autodiff<Base>;

/// Either objective, so that one trainer is compiled for both.
template <std::size_t Rank>
struct ChosenObjective {
  bool is_regression = false;

  auto operator()(const auto& model, const data::Example& batch) const {
    return is_regression ? train::Regression<Rank>{}(model, batch) : train::Classification<Rank>{}(model, batch);
  }
};

template <class Model, std::size_t Rank>
class DemoClassifier final : public Classifier {
 public:
  DemoClassifier(Model model, const OptimizerSpec& optimizer, bool is_regression)
      : model_(std::move(model)),
        optimizer_(make_optimizer<Training>(optimizer)),
        trainer_(model_, *optimizer_, {is_regression}) {}

  void load(const StateDict& weights, const nn::LoadOptions& options) override {
    nn::load_state_dict(model_, weights, options);
  }
  void freeze(const std::string& pattern) override { nn::freeze(model_, pattern); }
  std::int64_t parameter_count() const override { return nn::parameter_count(model_); }

  train::TrainResult fit(const Batches& train, const Batches& validation, const train::TrainOptions& options) override {
    trainer_.options() = options;
    return trainer_.fit(train, validation);
  }

  std::function<TensorData(const TensorData&)> predictor() const override {
    return [model = inner(model_)](const TensorData& inputs) {
      return model.forward(Tensor<Base, Rank>::from(inputs)).data();
    };
  }

  std::function<void()> bench_step(const data::Example& batch, bool trains) override {
    if (trains) return [this, batch] { trainer_.step(batch); };
    return [model = inner(model_), x = Tensor<Base, Rank>::from(batch.input)] { model.forward(x).data(); };
  }

 private:
  Model model_;
  std::unique_ptr<ChosenOptimizer<Training>> optimizer_;
  train::Trainer<Model, ChosenOptimizer<Training>, ChosenObjective<Rank>> trainer_;
};

}  // namespace

template <ModelKind Kind, class B>
std::unique_ptr<Classifier> make_classifier(const ModelSpec& model, const OptimizerSpec& optimizer) {
  using Model = models::KILN_MODEL<Autodiff<B>>;
  return std::make_unique<DemoClassifier<Model, facts_of(Kind).spatial_axes + 2>>(
      Model::make({model.sample, model.outputs}), optimizer, model.is_regression);
}

template std::unique_ptr<Classifier> make_classifier<ModelKind::KILN_MODEL_KIND, Base>(const ModelSpec&,
                                                                                       const OptimizerSpec&);

}  // namespace kiln::cli
