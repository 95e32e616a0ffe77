#include <algorithm>
#include <list>

#include "../graph/replay.hpp"
#include "kiln/base/buffer_pool.hpp"
#include "kiln/base/random.hpp"
#include "rewrite.hpp"
#include "shared_constants.hpp"

namespace kiln::detail {
namespace {

constexpr std::size_t most_plans = 16;

struct Plan {
  std::string variant;
  std::vector<TensorMeta> inputs;
  Device device = {};
  /// None if the model cannot be traced.
  std::optional<Replay> replay = {};
};

PlanGraph graph_of(const Trace& trace) {
  PlanGraph plan;
  std::unordered_map<Trace::Id, TensorDescription> values;
  const auto add_input = [&](Trace::Id id) {
    const auto& [name, meta, producer] = trace.graph().values()[id];
    const std::string own = plan.graph.unique_name(name.empty() ? "constant" : name);
    values[id] = plan.graph.add_input({own, meta.shape.dims(), meta.dtype});
    if (trace.tensors()[id] != nullptr) plan.constants[own] = *trace.tensors()[id];
  };
  const auto value_of = [&](Trace::Id id) {
    if (!values.contains(id)) add_input(id);
    return values.at(id);
  };
  std::ranges::for_each(trace.inputs, add_input);
  for (const std::size_t index : trace.nodes_for(trace.outputs)) {
    const graph::Graph::Node& node = trace.graph().nodes()[index];
    std::vector<TensorDescription> operands;
    std::ranges::transform(node.inputs, std::back_inserter(operands), value_of);
    const graph::Operation added = plan.graph.add(node.op, operands);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) values[node.outputs[i]] = added.outputs[i];
  }
  for (std::size_t i = 0; i < trace.outputs.size(); ++i)
    plan.graph.add_output(value_of(trace.outputs[i]), plan.graph.unique_name(text("output_{}", i)));
  return plan;
}

}  // namespace

struct Plans::State {
  ~State() {
    const buffer_pool::GiveBack to_the_system;
    plans.clear();
  }

  Trace simplified(const Tracer& tracer) {
    // Tracing must not use up random numbers.
    const LocalSeed unused_draws(0);
    Trace trace = rewritten(tracer());
    constants.fold(trace);
    return trace;
  }

  /// The plan for the variant and the inputs of `wanted`, or null.
  std::shared_ptr<const Plan> find(const Plan& wanted) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find_if(
        plans, [&](const auto& plan) { return plan->variant == wanted.variant && plan->inputs == wanted.inputs; });
    if (found == plans.end()) return nullptr;
    plans.splice(plans.begin(), plans, found);
    return plans.front();
  }

  /// It takes the lock only to store the plan, so that other calls go on meanwhile.
  std::shared_ptr<const Plan> make(Plan plan, const Tracer& tracer) {
    try {
      const Trace trace = simplified(tracer);
      plan.device = trace.device();
      plan.replay.emplace(trace.graph(), trace.inputs, trace.outputs, trace.tensors());
    } catch (const Untraceable&) {
      plan.replay.reset();
    }
    auto made = std::make_shared<const Plan>(std::move(plan));
    std::list<std::shared_ptr<const Plan>> dropped;
    const std::scoped_lock lock(mutex);
    plans.push_front(made);
    if (plans.size() > most_plans) dropped.splice(dropped.end(), plans, std::prev(plans.end()));
    return made;
  }

  SharedConstants constants;
  std::mutex mutex;
  /// The most recently used comes first.
  std::list<std::shared_ptr<const Plan>> plans;
};

Plans::Plans() : state_(std::make_shared<State>()) {}

AnyHandles Plans::run(const AnyHandles& inputs, const Tracer& tracer, const std::function<AnyHandles()>& unplanned,
                      const std::string& variant) const {
  Plan wanted{variant, {}};
  wanted.inputs.reserve(inputs.size());
  for (const AnyHandle& x : inputs) wanted.inputs.push_back(meta_in_graph(x));
  try {
    std::shared_ptr<const Plan> plan = state_->find(wanted);
    if (plan == nullptr) plan = state_->make(std::move(wanted), tracer);
    if (plan->replay) return plan->replay->run(plan->device, inputs);
  } catch (const Error&) {
    // If the fault is the model's own, it gives a better message, with the name of its layer or node.
    unplanned();
    throw;
  }
  return unplanned();
}

PlanGraph Plans::describe(const Tracer& tracer) const {
  try {
    return graph_of(state_->simplified(tracer));
  } catch (const Untraceable& reason) {
    fail("the model has no plan, since {}", reason.what());
  }
}

}  // namespace kiln::detail
