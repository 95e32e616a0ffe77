#include "kiln/tasks/trainer.hpp"

#include "kiln/optim/methods.hpp"
#include "kiln/train/trainer.hpp"

namespace kiln::tasks {
namespace {

/// Any of the optimizers, so that one trainer is compiled for all. It has no `base_rates`, since `train` keeps the
/// learning rate among its own settings.
class ChosenOptimizer {
 public:
  using Backend = Dynamic;

  explicit ChosenOptimizer(const OptimizerOptions& options) : chosen_(choose(options)) {}

  void step(AnyModel& model, const Gradients<Dynamic>& gradients) {
    detail::NamedLeaves<Dynamic> leaves = detail::named_leaves<Dynamic>(model);
    std::visit([&](auto& optimizer) { optimizer.step(leaves, gradients); }, chosen_);
  }
  void set_lr_factor(double factor) {
    std::visit([&](auto& optimizer) { optimizer.set_lr_factor(factor); }, chosen_);
  }
  double lr() const {
    return std::visit([](const auto& optimizer) { return optimizer.lr(); }, chosen_);
  }
  StateDict state_dict() const {
    return std::visit([](const auto& optimizer) { return optimizer.state_dict(); }, chosen_);
  }
  void load_state_dict(const StateDict& state) {
    std::visit([&](auto& optimizer) { optimizer.load_state_dict(state); }, chosen_);
  }

 private:
  using Any = std::variant<optim::Adam<Dynamic>, optim::AdamW<Dynamic>, optim::SGD<Dynamic>>;

  static Any choose(const OptimizerOptions& options) {
    const auto [method, lr, momentum, weight_decay] = options;
    switch (method) {
      case Optimizer::adam: return optim::Adam<Dynamic>({.lr = lr, .weight_decay = weight_decay});
      case Optimizer::adamw: return optim::AdamW<Dynamic>({.lr = lr, .weight_decay = weight_decay});
      case Optimizer::sgd: return optim::SGD<Dynamic>({.lr = lr, .momentum = momentum, .weight_decay = weight_decay});
    }
    detail::fail("there is no optimizer number {}", static_cast<int>(method));
  }

  Any chosen_;
};

/// A task's objective as `train::Trainer` takes it.
struct TaskObjective {
  struct Output {
    std::optional<Value<Dynamic>> value;
    TensorData data() const { return value ? Dynamic::read(*value) : TensorData(); }
  };
  struct Scored {
    Tensor<Dynamic, 0> loss;
    Output output;
    TensorData target;
    std::optional<double> weight;
  };

  Scored operator()(const AnyModel& model, const data::Example& batch) const {
    Outcome outcome = task->objective(model, batch);
    return {std::move(outcome.loss), {std::move(outcome.output)}, batch.target, outcome.weight};
  }

  const Task* task;
};

}  // namespace

struct Trainer::Parts {
  Parts(AnyModel& model, const Task& task, const OptimizerOptions& options)
      : backend(model.backend()), optimizer(options), trainer(model, optimizer, {&task}) {}

  BackendChoice backend;
  ChosenOptimizer optimizer;
  train::Trainer<AnyModel, ChosenOptimizer, TaskObjective> trainer;
};

Trainer::Trainer(AnyModel& model, const Task& task, const OptimizerOptions& optimizer)
    : parts_(std::make_unique<Parts>(model, task, optimizer)) {}

Trainer::~Trainer() = default;

train::TrainResult Trainer::fit(const Batches& batches, const Batches& validation, const train::TrainOptions& options) {
  const BackendScope scope(parts_->backend);
  parts_->trainer.options() = options;
  return parts_->trainer.fit(batches, validation);
}

train::Scores Trainer::evaluate(const Batches& batches, const std::vector<train::Metric>& metrics, Review* review) {
  const BackendScope scope(parts_->backend);
  parts_->trainer.options() = {.metrics = metrics};
  return parts_->trainer.evaluate(batches, [&](const TensorData& output, const TensorData& target) {
    if (review != nullptr) review->add(output, target);
  });
}

double Trainer::step(const data::Example& batch) {
  const BackendScope scope(parts_->backend);
  return parts_->trainer.step(batch);
}

}  // namespace kiln::tasks
