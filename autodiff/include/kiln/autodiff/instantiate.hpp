#pragma once

#include "kiln/autodiff.hpp"
#include "kiln/optim/methods.hpp"

/// Compiles the ops of `Autodiff<B>`, its backward pass and the common optimizers' steps in one file, for a `B` that
/// `has_compiled_autodiff`:
///
///     template struct kiln::detail::autodiff::Instantiation<B>;
namespace kiln::detail {

template <class Optimizer>
void CompiledStep<Optimizer>::run(Optimizer& optimizer, std::vector<typename Optimizer::Target>& targets,
                                  const Gradients<typename Optimizer::Backend>& gradients) {
  optimizer.step_all(targets, gradients);
}

template <class B>
auto SharedBatchNorm<Autodiff<B>>::compiled(SharedBatch& batch, const Tracked& x, const Tracked& weight,
                                            const Tracked& bias, double eps) -> Result {
  return record(batch, x, weight, bias, eps);
}

namespace autodiff {

template <class Decorator, class O, class... Meta>
Result<Decorator, O> Compiled<Decorator, O, TypeList<Meta...>>::run(const O& op, Operand<Decorator, Meta>... operands) {
  return Decorator::run_and_record(op, std::move(operands)...);
}

template <class Decorator>
Gradients<Decorator> CompiledBackward<Decorator>::run(Node& root, Primitive<typename Decorator::Inner> seed,
                                                      bool keep_graph,
                                                      const typename LeafWatcher<Decorator>::Callback* on_leaf) {
  return Gradients<Decorator>(Pass<typename Decorator::Inner>::run(root, std::move(seed), keep_graph, 0, on_leaf));
}

template <class B>
struct Instantiation {
  /// A function whose address is taken must be compiled.
  static std::vector<void (*)()> addresses();
};

template <class B>
std::vector<void (*)()> Instantiation<B>::addresses() {
  using Decorator = Autodiff<B>;
  const auto erased = [](auto*... function) { return std::vector{reinterpret_cast<void (*)()>(function)...}; };
  return [&]<class... O>(TypeList<O...>) {
    return erased(&Compiled<Decorator, O>::run..., &CompiledBackward<Decorator>::run,
                  &SharedBatchNorm<Decorator>::compiled, &CompiledStep<optim::SGD<Decorator>>::run,
                  &CompiledStep<optim::Adam<Decorator>>::run, &CompiledStep<optim::AdamW<Decorator>>::run);
  }(op::All{});
}

}  // namespace autodiff
}  // namespace kiln::detail
