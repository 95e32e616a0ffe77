#include <algorithm>
#include <list>

#include "kiln/base/buffer_pool.hpp"
#include "kiln/base/random.hpp"
#include "open_plan.hpp"
#include "rewrite.hpp"
#include "shared_constants.hpp"

namespace kiln::detail {
namespace {

constexpr std::size_t most_plans = 16;

struct Plan {
  std::string variant;
  std::vector<TensorMeta> inputs;
  /// Null if the model cannot be traced.
  std::shared_ptr<const OpenPlan> open = {};
  OpenPlan::Bound bound = {};
};

graph::Graph graph_at_example(const Trace& trace) {
  graph::Graph plan;
  std::unordered_map<Trace::Id, TensorDescription> values;
  const auto add_input = [&](Trace::Id id) {
    const auto& [name, meta, producer] = trace.graph().values()[id];
    values[id] =
        plan.add_input({plan.unique_name(name.empty() ? "constant" : name), meta.shape.example().dims(), meta.dtype});
  };
  const auto value_of = [&](Trace::Id id) {
    if (!values.contains(id)) add_input(id);
    return values.at(id);
  };
  std::ranges::for_each(trace.inputs, add_input);
  for (const std::size_t index :
       trace.graph().nodes_for(trace.outputs, [&](Trace::Id id) { return trace.is_constant(id); })) {
    const graph::Graph::Node& node = trace.graph().nodes()[index];
    const graph::AnyOp op = node.op.with_sizes(trace.graph().open_sizes(), [](SymInt size) { return size.example(); });
    const graph::Operation added = plan.add(op, map_operand(value_of, node.inputs));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) values[node.outputs[i]] = added.outputs[i];
  }
  for (std::size_t i = 0; i < trace.outputs.size(); ++i)
    plan.add_output(value_of(trace.outputs[i]), plan.unique_name(text("output_{}", i)));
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

  /// Those that the kept plans of `variant` were bound from, each once.
  std::vector<std::shared_ptr<const OpenPlan>> open_plans(const std::string& variant) {
    std::vector<std::shared_ptr<const OpenPlan>> found;
    const std::scoped_lock lock(mutex);
    for (const auto& plan : plans) {
      if (plan->open && plan->variant == variant && std::ranges::count(found, plan->open) == 0)
        found.push_back(plan->open);
    }
    return found;
  }

  void bind_or_trace(Plan& plan, const Tracer& tracer) {
    const auto bind = [&](const std::shared_ptr<const OpenPlan>& open) {
      std::optional<OpenPlan::Bound> bound = open->bound_to(plan.inputs);
      if (bound) std::tie(plan.open, plan.bound) = std::pair(open, std::move(*bound));
      return bound.has_value();
    };
    if (std::ranges::any_of(open_plans(plan.variant), bind)) return;
    try {
      require(bind(std::make_shared<const OpenPlan>(simplified(tracer))), "a plan does not take its own inputs");
    } catch (const Untraceable&) {
      plan.open = nullptr;
    }
  }

  /// It takes the lock only to look at other plans and to store this one, so that other calls go on meanwhile.
  std::shared_ptr<const Plan> make(Plan plan, const Tracer& tracer) {
    bind_or_trace(plan, tracer);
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
  Plan wanted{variant, map_operand(meta_in_graph, inputs)};
  try {
    std::shared_ptr<const Plan> plan = state_->find(wanted);
    if (plan == nullptr) plan = state_->make(std::move(wanted), tracer);
    if (plan->open) return plan->open->run(plan->bound, inputs);
  } catch (const Error&) {
    // If the fault is the model's own, it gives a better message, with the name of its layer or node.
    unplanned();
    throw;
  }
  return unplanned();
}

Trace Plans::simplified(const Tracer& tracer) const { return state_->simplified(tracer); }

graph::Graph Plans::describe(const Tracer& tracer) const {
  try {
    return graph_at_example(simplified(tracer));
  } catch (const Untraceable& reason) {
    refuse_plan(reason.what());
  }
}

void refuse_plan(std::string_view reason) { fail("the model has no plan, since {}", reason); }

}  // namespace kiln::detail
