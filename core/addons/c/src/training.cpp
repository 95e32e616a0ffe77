// Optimizers and their steps.

#include "calls.hpp"
#include "kiln/io/weights.hpp"
#include "kiln/train/step_reading.hpp"

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::c;

namespace {

auto& optimizer_of(auto& model) {
  require(model.optimizer.has_value(), "the model has no optimizer; call kiln_set_optimizer first");
  return *model.optimizer;
}

/// While it lives, the model trains and its parameters are leaves.
class InTraining {
 public:
  explicit InTraining(kiln_model& model) : model_(model) {
    model.network->set_training(true);
    for (const auto& [name, parameter] : model.trained) *parameter = Dynamic::require_grad(*parameter);
  }
  ~InTraining() {  // NOLINT(bugprone-exception-escape): the same walk has just succeeded
    model_.stop_tracking();
    model_.network->set_training(false);
  }
  InTraining(const InTraining&) = delete;
  InTraining& operator=(const InTraining&) = delete;

 private:
  kiln_model& model_;
};

TrainingPass training_pass(kiln_model& model, const kiln_array* inputs, int count, Array (Place::*tensor_of)() const) {
  Network& network = *model.network;
  require(!model.trained.empty(), "the model has no parameter that trains");
  const Places sources = places_of(inputs, count, network.inputs.size(), "input");
  const BufferGuard buffers(network);
  const InTraining training(model);
  TrainingPass pass;
  for (const auto& [name, parameter] : model.trained) pass.leaves.push_back(*parameter);
  pass.outputs = in_order(network, network.forward(inputs_at(network, sources, tensor_of)));
  pass.update_buffers = network.buffer_restorer();
  return pass;
}

/// Returns the value of `loss`.
double take_step(kiln_model& model, TrainingPass& pass, const Tensor<Dynamic, 0>& loss, BackwardOptions how = {}) {
  NamedLeaves<Dynamic> leaves;
  for (std::size_t i = 0; i < pass.leaves.size(); ++i) leaves.emplace_back(model.trained[i].first, &pass.leaves[i]);
  const Gradients<Dynamic> gradients = loss.backward(how);
  PendingReading<Dynamic> pending;
  pending.add_loss(loss, 1);
  pending.add_gradients(leaves, gradients);
  const StepReading reading = pending.read();
  if (reading.complaint) fail("{}, so no step was taken", *reading.complaint);
  require(std::isfinite(reading.loss), "the loss is {}, so no step was taken", reading.loss);
  std::visit([&](auto& optimizer) { optimizer.step(leaves, gradients); }, optimizer_of(model));
  for (std::size_t i = 0; i < pass.leaves.size(); ++i)
    *model.trained[i].second = Dynamic::from_inner(Dynamic::inner(pass.leaves[i]));
  pass.update_buffers();
  return reading.loss;
}

Array loss_of(int loss, const Array& output, const Place& target, graph::Ending ending) {
  const auto point_loss = [&](PointLossKind kind) {
    target.require_like(output.meta());
    return apply_checked<Dynamic>(op::PointLoss{kind}, output, target.borrowed());
  };
  if (loss == KILN_MSE) return point_loss(PointLossKind::mse_loss);
  if (loss == KILN_L1) return point_loss(PointLossKind::l1_loss);
  require(loss == KILN_CROSS_ENTROPY || loss == KILN_BCE_WITH_LOGITS, "the loss is {}, which is no kiln_loss", loss);
  require(ending == graph::Ending::logits,
          "this loss takes logits, but the model goes on to a softmax, a sigmoid or the like; export it without that, "
          "or use kiln_forward and kiln_step");
  if (loss == KILN_BCE_WITH_LOGITS) return point_loss(PointLossKind::binary_cross_entropy_with_logits);
  require(is_integer(target.view.meta.dtype), "the target is {}, but must hold classes", target.view.meta);
  return apply_checked<Dynamic>(op::CrossEntropy{}, output, target.borrowed().cast(DType::i64), std::nullopt);
}

void set_learning_rate(kiln_model::Optimizer& optimizer, double rate) {
  require(rate >= 0 && std::isfinite(rate), "the learning rate is {}, but must be finite and not negative", rate);
  std::visit([&](auto& chosen) { chosen.set_lr_factor(rate); }, optimizer);
}

/// Its own rate is 1, so that the factor of a schedule is the learning rate.
kiln_model::Optimizer new_optimizer(int kind, double weight_decay) {
  if (kind == KILN_SGD) return optim::SGD<Dynamic>({.lr = 1, .weight_decay = weight_decay});
  if (kind == KILN_ADAM) return optim::Adam<Dynamic>({.lr = 1, .weight_decay = weight_decay});
  require(kind == KILN_ADAMW, "the optimizer is {}, which is no kiln_optimizer", kind);
  return optim::AdamW<Dynamic>({.lr = 1, .weight_decay = weight_decay});
}

}  // namespace

int kiln_set_optimizer(kiln_model* model, int optimizer, double learning_rate, double weight_decay) {
  return on_cpu(__func__, [&] {
    kiln_model::Optimizer made = new_optimizer(optimizer, weight_decay);
    set_learning_rate(made, learning_rate);
    given(model, "model").optimizer = std::move(made);
  });
}

int kiln_set_learning_rate(kiln_model* model, double learning_rate) {
  return guarded(__func__, [&] { set_learning_rate(optimizer_of(given(model, "model")), learning_rate); });
}

int kiln_train(kiln_model* model, const kiln_array* inputs, int input_count, int loss, const kiln_array* target,
               double* value) {
  return on_cpu(__func__, [&] {
    optimizer_of(given(model, "model"));
    double& result = given(value, "value");
    const std::optional<Place> wanted = Place::of(given(target, "target"), "the target");
    require(wanted.has_value(), "the target is left out");
    TrainingPass pass = training_pass(*model, inputs, input_count, &Place::borrowed);
    const Tensor<Dynamic, 0> mean(loss_of(loss, pass.outputs.at(0), *wanted, model->network->ending));
    result = take_step(*model, pass, mean);
    model->pass.reset();
  });
}

int kiln_forward(kiln_model* model, const kiln_array* inputs, int input_count, const kiln_array* outputs,
                 int output_count) {
  return on_cpu(__func__, [&] {
    const Places targets = places_of(outputs, output_count, given(model, "model").network->outputs.size(), "output");
    // The backward pass comes in another call, when the caller's inputs may be gone.
    TrainingPass pass = training_pass(*model, inputs, input_count, &Place::copied);
    Results results;
    for (std::size_t i = 0; i < targets.size(); ++i) results.add(targets[i], pass.outputs[i]);
    results.write();
    model->pass = std::move(pass);
  });
}

int kiln_step(kiln_model* model, const kiln_array* output_gradients, int output_count) {
  return on_cpu(__func__, [&] {
    optimizer_of(given(model, "model"));
    require(model->pass.has_value(), "each step needs a call of kiln_forward before it");
    const Places seeds = places_of(output_gradients, output_count, model->pass->outputs.size(), "output gradient");
    // A step that is refused may be tried again with other gradients.
    take_step(*model, *model->pass, weighted_sum(model->pass->outputs, seeds), {.keep_graph = true});
    model->pass.reset();
  });
}

int kiln_save_optimizer(const kiln_model* model, const char* path) {
  return on_cpu(__func__, [&] {
    std::visit([&](const auto& optimizer) { save(optimizer, &given(path, "path")); },
               optimizer_of(given(model, "model")));
  });
}

int kiln_load_optimizer(kiln_model* model, const char* path) {
  return on_cpu(__func__, [&] {
    std::visit([&](auto& optimizer) { load(optimizer, &given(path, "path")); }, optimizer_of(given(model, "model")));
  });
}
