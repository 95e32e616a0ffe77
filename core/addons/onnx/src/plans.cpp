#include "kiln/onnx/plans.hpp"

#include "compiler.hpp"

namespace kiln::detail::onnx {
namespace {

/// One call of a model.
struct ModelCall {
  const kiln::onnx::Graph& graph;
  const ModelPlans::Parameters& parameters;
  const AnyValues& inputs;
  Device device = inputs.empty() ? default_device() : kiln::AnyBackend::meta(inputs.begin()->second).device;

  /// Why it can have no plan, as far as that is known before it is traced.
  std::optional<std::string_view> obstacle() const {
    const Program& program = graph.program();
    if (!program.own_operators.empty()) return "it has operators of your own, whose other effects a plan would skip";
    if (program.operator_counts.contains("Loop") || program.operator_counts.contains("Scan"))
      return "it has a Loop or a Scan, which a plan would unroll";
    const auto is_there = [&](const auto& named) { return kiln::AnyBackend::meta(named.second).device == device; };
    if (!std::ranges::all_of(inputs, is_there) || !std::ranges::all_of(parameters, is_there))
      return "its tensors are on several devices";
    return std::nullopt;
  }

  AnyValues interpreted() const {
    AnyValues values = inputs;
    values.insert(parameters.begin(), parameters.end());
    return run_graph(graph, std::move(values), {device});
  }

  Trace traced() const {
    Trace trace(device);
    AnyValues values;
    for (const auto& [name, x] : inputs)
      values.emplace(name, term_handle(trace, trace.add_input(name, meta_in_graph(x))));
    for (const auto& [name, x] : parameters) {
      if (!values.contains(name)) values.emplace(name, term_handle(trace, trace.add_weight(name, x)));
    }
    const AnyValues results = run_graph(graph, std::move(values), {.trace = &trace});
    for (const kiln::onnx::Port& port : graph.outputs())
      trace.outputs.push_back(release<Trace::Id>(results.at(port.name)));
    return trace;
  }
};

}  // namespace

Plans ModelPlans::plans_for(const kiln::onnx::Graph& graph, Device device, const Parameters& parameters,
                            SameTensor is_same) const {
  const std::scoped_lock lock(mutex_);
  const auto is_unchanged = [&](const auto& a, const auto& b) { return is_same(a.second, b.second); };
  if (basis_ == nullptr || &basis_->graph.program() != &graph.program() || basis_->device != device ||
      !std::ranges::equal(basis_->parameters, parameters, is_unchanged))
    basis_ = std::make_shared<const Basis>(Basis{graph, device, parameters, Plans()});
  return basis_->plans;
}

AnyValues ModelPlans::run(const kiln::onnx::Graph& graph, const Parameters& parameters, SameTensor is_same,
                          const AnyValues& inputs) const {
  const ModelCall call{graph, parameters, inputs};
  if (call.obstacle()) return call.interpreted();
  std::string names;
  AnyHandles given;
  for (const auto& [name, x] : inputs) {
    names += text("{}:{}", name.size(), name);
    given.push_back(x);
  }
  const auto unplanned = [&] {
    const AnyValues results = call.interpreted();
    AnyHandles in_order;
    for (const kiln::onnx::Port& port : graph.outputs()) in_order.push_back(results.at(port.name));
    return in_order;
  };
  AnyHandles results =
      plans_for(graph, call.device, parameters, is_same).run(given, [&] { return call.traced(); }, unplanned, names);
  AnyValues outputs;
  for (std::size_t i = 0; i < results.size(); ++i) outputs[graph.outputs()[i].name] = std::move(results[i]);
  return outputs;
}

graph::Graph ModelPlans::plan(const kiln::onnx::Graph& graph, const Parameters& parameters, SameTensor is_same,
                              const AnyValues& inputs) const {
  const ModelCall call{graph, parameters, inputs};
  if (const std::optional<std::string_view> reason = call.obstacle()) fail("the model has no plan, since {}", *reason);
  return plans_for(graph, call.device, parameters, is_same).describe([&] { return call.traced(); }).graph;
}

}  // namespace kiln::detail::onnx
