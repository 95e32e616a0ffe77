#include "kiln/graph/model_plans.hpp"

namespace kiln::detail {
namespace {

std::optional<std::string_view> obstacle_to(const ModelPlans::Call& call) {
  if (call.program.obstacle) return call.program.obstacle;
  const auto is_there = [device = call.device()](const auto& named) {
    return AnyBackend::meta(named.second).device == device;
  };
  if (!std::ranges::all_of(call.inputs, is_there) || !std::ranges::all_of(call.weights, is_there))
    return "its tensors are on several devices";
  return std::nullopt;
}

Trace trace_of(const ModelPlans::Call& call) {
  Trace trace(call.device());
  const OpenSizes::Scope formulas(trace.open_sizes());
  AnyValues values;
  for (const auto& [name, x] : call.inputs) {
    const TensorMeta meta = meta_in_graph(x);
    values.emplace(name, term_handle(trace, trace.add_input(with_open_sizes(name, meta), meta)));
  }
  for (const auto& [name, x] : call.weights) {
    if (!values.contains(name)) values.emplace(name, term_handle(trace, trace.add_weight(name, x)));
  }
  const AnyValues results = call.program.run(std::move(values), {.trace = &trace});
  for (const std::string& name : call.program.outputs) trace.outputs.push_back(release<Trace::Id>(results.at(name)));
  return trace;
}

}  // namespace

Device ModelPlans::Call::device() const {
  if (!inputs.empty()) return AnyBackend::meta(inputs.begin()->second).device;
  return weights.empty() ? default_device() : AnyBackend::meta(weights[0].second).device;
}

AnyValues ModelPlans::Call::interpreted(double* flops) const {
  AnyValues values = inputs;
  values.insert(weights.begin(), weights.end());
  return program.run(std::move(values), {device(), flops});
}

Plans ModelPlans::plans_for(const Call& call) const {
  const std::scoped_lock lock(mutex_);
  const auto is_unchanged = [&](const auto& a, const auto& b) { return call.is_same(a.second, b.second); };
  if (basis_ == nullptr || basis_->identity != call.program.identity || basis_->device != call.device() ||
      !std::ranges::equal(basis_->weights, call.weights, is_unchanged))
    basis_ = std::make_shared<const Basis>(Basis{call.program.identity, call.device(), call.weights, Plans()});
  return basis_->plans;
}

AnyValues ModelPlans::run(const Call& call) const {
  if (obstacle_to(call)) return call.interpreted();
  std::string variant = call.program.variant;
  AnyHandles given;
  for (const auto& [name, x] : call.inputs) {
    variant += text(" {}:{}", name.size(), name);
    given.push_back(x);
  }
  const auto unplanned = [&] {
    const AnyValues results = call.interpreted();
    return map_operand([&](const std::string& name) { return results.at(name); }, call.program.outputs);
  };
  AnyHandles results = plans_for(call).run(given, [&] { return trace_of(call); }, unplanned, variant);
  AnyValues outputs;
  for (std::size_t i = 0; i < results.size(); ++i) outputs[call.program.outputs[i]] = std::move(results[i]);
  return outputs;
}

graph::Graph ModelPlans::plan(const Call& call) const {
  if (const std::optional<std::string_view> reason = obstacle_to(call)) refuse_plan(*reason);
  return plans_for(call).describe([&] { return trace_of(call); });
}

}  // namespace kiln::detail
