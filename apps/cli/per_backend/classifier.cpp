// Compiled once for each backend, which KILN_BACKEND names.

#include <variant>

#include KILN_BACKEND_HEADER
#include "cli/engine.hpp"
#include "kiln/autodiff.hpp"
#include "kiln/optim/methods.hpp"
#include "kiln/train/trainer.hpp"

namespace kiln::cli {
namespace {

using Base = KILN_BACKEND;
using Training = Autodiff<Base>;

/// The optimizer that a flag chose.
class ChosenOptimizer {
 public:
  using Backend = Training;

  explicit ChosenOptimizer(const OptimizerSpec& spec) {
    switch (spec.kind) {
      case OptimizerKind::adam:
        chosen_ = optim::Adam<Training>({.lr = spec.lr, .weight_decay = spec.weight_decay});
        break;
      case OptimizerKind::adamw:
        chosen_ = optim::AdamW<Training>({.lr = spec.lr, .weight_decay = spec.weight_decay});
        break;
      case OptimizerKind::sgd:
        chosen_ = optim::SGD<Training>({.lr = spec.lr, .momentum = spec.momentum, .weight_decay = spec.weight_decay});
        break;
    }
  }

  void step(auto& model, const Gradients<Training>& gradients) {
    std::visit([&](auto& optimizer) { optimizer.step(model, gradients); }, chosen_);
  }
  void set_lr_factor(double factor) {
    std::visit([&](auto& optimizer) { optimizer.set_lr_factor(factor); }, chosen_);
  }
  void load_state_dict(const StateDict& state) {
    std::visit([&](auto& optimizer) { optimizer.load_state_dict(state); }, chosen_);
  }
  double lr() const {
    return std::visit([](const auto& optimizer) { return optimizer.lr(); }, chosen_);
  }
  StateDict state_dict() const {
    return std::visit([](const auto& optimizer) { return optimizer.state_dict(); }, chosen_);
  }

 private:
  std::variant<optim::Adam<Training>, optim::AdamW<Training>, optim::SGD<Training>> chosen_;
};

template <class Model, std::size_t Rank>
class DemoClassifier final : public Classifier {
 public:
  DemoClassifier(Model model, const OptimizerSpec& optimizer) : model_(std::move(model)), optimizer_(optimizer) {}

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
  ChosenOptimizer optimizer_;
  train::Trainer<Model, ChosenOptimizer, train::Classification<Rank>> trainer_{model_, optimizer_, {}};
};

}  // namespace

template <class B>
std::unique_ptr<Classifier> make_classifier(const ModelSpec& model, const OptimizerSpec& optimizer) {
  return with_new_model<Training>(model, [&]<class Model>(Model made, auto rank) -> std::unique_ptr<Classifier> {
    return std::make_unique<DemoClassifier<Model, rank>>(std::move(made), optimizer);
  });
}

template std::unique_ptr<Classifier> make_classifier<Base>(const ModelSpec&, const OptimizerSpec&);

}  // namespace kiln::cli
