#pragma once

#include <mutex>

#include "kiln/graph/interpreter.hpp"

/// Runs a model that comes from a file on any backend: by a plan where it can, and else node by node.
namespace kiln::detail {

/// A file's graph, whatever its format.
struct Interpretable {
  /// Plans are made anew if this changes.
  std::shared_ptr<const void> identity;
  /// Takes the inputs and the weights.
  std::function<AnyValues(AnyValues values, const RunTarget& target)> run;
  std::vector<std::string> outputs;
  /// Why it can have no plan, as far as that is known before it is traced.
  std::optional<std::string_view> obstacle = {};
  /// Calls that differ in more than their inputs differ in this.
  std::string variant = {};
};

template <class Handle>
using Named = std::vector<std::pair<std::string, Handle>>;

/// A model's plans. They have its weights folded in, so they are dropped when any of those is replaced.
class ModelPlans {
 public:
  /// One call. An input may stand in for a weight.
  struct Call {
    const Interpretable& program;
    Named<AnyHandle> weights;
    AnyValues inputs;
    bool (*is_same)(const AnyHandle&, const AnyHandle&) = nullptr;

    Device device() const;
    AnyValues interpreted(double* flops = nullptr) const;
  };

  ModelPlans() = default;
  /// A copy starts without plans, since its weights go their own way.
  ModelPlans(const ModelPlans&) {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it copies nothing.
  ModelPlans& operator=(const ModelPlans&) { return *this; }
  ~ModelPlans() = default;

  ///@{
  /// These run in the caller's `BackendScope`. Without a plan, `run` interprets the model and `plan` throws.
  AnyValues run(const Call& call) const;
  graph::Graph plan(const Call& call) const;
  ///@}

 private:
  /// What the plans were made for.
  struct Basis {
    std::shared_ptr<const void> identity;
    Device device;
    Named<AnyHandle> weights;
    Plans plans;
  };

  Plans plans_for(const Call& call) const;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Basis> basis_;
};

/// Plans need to tell that a weight has not been replaced.
template <class B>
concept KeepsPlans = requires(const Primitive<B>& x) { is_same_tensor(x, x); };

/// Whether the ops of `B` are recorded, and not computed.
template <class B>
bool records_a_graph() {
  if constexpr (AutodiffBackend<B>)
    return records_a_graph<typename B::Inner>();
  else if constexpr (std::same_as<B, AnyBackend>)
    return ActiveRunner()->name == graph::Capture::name;
  else
    return std::derived_from<B, graph::Capture>;
}

template <class B>
ModelPlans::Call call_on(const Interpretable& program, Named<Primitive<B>> weights, graph::Values<B> inputs) {
  ModelPlans::Call call{program, {}, wrapped_values<B>(std::move(inputs))};
  for (auto& [name, x] : weights) call.weights.emplace_back(std::move(name), wrapped<B>(std::move(x)));
  if constexpr (KeepsPlans<B>) {
    call.is_same = [](const AnyHandle& a, const AnyHandle& b) {
      return is_same_tensor(unwrapped<B>(a), unwrapped<B>(b));
    };
  }
  return call;
}

template <class B>
graph::Values<B> run_model(const ModelPlans& plans, const Interpretable& program, Named<Primitive<B>> weights,
                           graph::Values<B> inputs) {
  if constexpr (requires { requires AutodiffBackend<B> && KeepsPlans<typename B::Inner>; }) {
    const auto is_tracked = [](const auto& named) { return B::is_tracked(named.second); };
    if (std::ranges::none_of(weights, is_tracked) && std::ranges::none_of(inputs, is_tracked)) {
      using Inner = typename B::Inner;
      Named<Primitive<Inner>> inner_weights;
      graph::Values<Inner> inner_inputs;
      for (auto& [name, x] : weights) inner_weights.emplace_back(std::move(name), B::inner(std::move(x)));
      for (auto& [name, x] : inputs) inner_inputs.emplace(name, B::inner(std::move(x)));
      graph::Values<B> outputs;
      for (auto& [name, y] : run_model<Inner>(plans, program, std::move(inner_weights), std::move(inner_inputs)))
        outputs.emplace(name, B::from_inner(std::move(y)));
      return outputs;
    }
  }
  const bool is_planned = KeepsPlans<B> && !records_a_graph<B>();
  if constexpr (std::same_as<B, AnyBackend>) {
    const ModelPlans::Call call{program, std::move(weights), std::move(inputs), is_same_tensor};
    return is_planned ? plans.run(call) : call.interpreted();
  } else {
    const ModelPlans::Call call = call_on<B>(program, std::move(weights), std::move(inputs));
    const BackendScope scope(BackendChoice::of<B>());
    return unwrapped_values<B>(is_planned ? plans.run(call) : call.interpreted());
  }
}

template <KeepsPlans B>
graph::Graph plan_of_model(const ModelPlans& plans, const Interpretable& program, Named<Primitive<B>> weights,
                           graph::Values<B> inputs) {
  const BackendScope scope(BackendChoice::of<B>());
  return plans.plan(call_on<B>(program, std::move(weights), std::move(inputs)));
}

}  // namespace kiln::detail
