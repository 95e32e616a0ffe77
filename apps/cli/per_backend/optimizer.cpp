// Compiled once for each backend, which KILN_BACKEND names.

#include "cli/optimizer.hpp"

#include "cli/per_backend/backend.hpp"
#include "kiln/autodiff/decorator.hpp"
#include "kiln/optim/methods.hpp"

namespace kiln::cli {
namespace {

template <class B, class Method>
class WithMethod final : public ChosenOptimizer<B> {
 public:
  explicit WithMethod(const Method& options) : optimizer_(options) {}

  void set_lr_factor(double factor) override { optimizer_.set_lr_factor(factor); }
  double lr() const override { return optimizer_.lr(); }
  StateDict state_dict() const override { return optimizer_.state_dict(); }
  void load_state_dict(const StateDict& state) override { optimizer_.load_state_dict(state); }

 private:
  void step_leaves(detail::NamedLeaves<B> leaves, const Gradients<B>& gradients) override {
    optimizer_.step(leaves, gradients);
  }

  optim::Optimizer<B, Method> optimizer_;
};

}  // namespace

template <class B>
std::unique_ptr<ChosenOptimizer<B>> make_optimizer(const OptimizerSpec& spec) {
  const auto with = []<class Method>(const Method& options) {
    return std::make_unique<WithMethod<B, Method>>(options);
  };
  switch (spec.kind) {
    case OptimizerKind::adam: return with(optim::AdamOptions{.lr = spec.lr, .weight_decay = spec.weight_decay});
    case OptimizerKind::adamw: return with(optim::AdamWOptions{.lr = spec.lr, .weight_decay = spec.weight_decay});
    case OptimizerKind::sgd: break;
  }
  return with(optim::SGDOptions{.lr = spec.lr, .momentum = spec.momentum, .weight_decay = spec.weight_decay});
}

template std::unique_ptr<ChosenOptimizer<Autodiff<Base>>> make_optimizer(const OptimizerSpec&);

}  // namespace kiln::cli
