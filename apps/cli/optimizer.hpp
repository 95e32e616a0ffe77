#pragma once

#include "cli/engine.hpp"
#include "kiln/optim/optimizer.hpp"

namespace kiln::cli {

/// The optimizer that a flag chose. per_backend/optimizer.cpp compiles the methods once for all models.
template <class B>
class ChosenOptimizer {
 public:
  using Backend = B;

  ChosenOptimizer() = default;
  ChosenOptimizer(const ChosenOptimizer&) = delete;
  ChosenOptimizer& operator=(const ChosenOptimizer&) = delete;
  virtual ~ChosenOptimizer() = default;

  void step(auto& model, const Gradients<B>& gradients) { step_leaves(detail::named_leaves<B>(model), gradients); }
  virtual void set_lr_factor(double factor) = 0;
  virtual double lr() const = 0;
  virtual StateDict state_dict() const = 0;
  virtual void load_state_dict(const StateDict& state) = 0;

 private:
  virtual void step_leaves(detail::NamedLeaves<B> leaves, const Gradients<B>& gradients) = 0;
};

template <class B>
std::unique_ptr<ChosenOptimizer<B>> make_optimizer(const OptimizerSpec& spec);

}  // namespace kiln::cli
