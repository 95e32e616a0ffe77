#include "kiln/onnx/plans.hpp"

#include "compiler.hpp"

namespace kiln::detail::onnx {
namespace {

/// A plan would unroll a loop, and would skip whatever else a user's operator does.
bool suits_plans(const Program& program) {
  return program.own_operators.empty() && !program.operator_counts.contains("Loop") &&
         !program.operator_counts.contains("Scan");
}

}  // namespace

std::optional<AnyValues> ModelPlans::run(const kiln::onnx::Graph& graph, const Parameters& parameters,
                                         SameTensor is_same, const AnyValues& inputs) const {
  const Device device = inputs.empty() ? default_device() : kiln::AnyBackend::meta(inputs.begin()->second).device;
  const auto is_there = [&](const auto& named) { return kiln::AnyBackend::meta(named.second).device == device; };
  if (!suits_plans(graph.program()) || !std::ranges::all_of(inputs, is_there) ||
      !std::ranges::all_of(parameters, is_there))
    return std::nullopt;
  std::unique_lock lock(mutex_);
  const auto is_unchanged = [&](const auto& a, const auto& b) { return is_same(a.second, b.second); };
  if (basis_ == nullptr || &basis_->graph.program() != &graph.program() || basis_->device != device ||
      !std::ranges::equal(basis_->parameters, parameters, is_unchanged))
    basis_ = std::make_shared<const Basis>(Basis{graph, device, parameters, Plans(device)});
  const Plans plans = basis_->plans;
  lock.unlock();

  std::string names;
  AnyHandles given;
  for (const auto& [name, x] : inputs) {
    names += text("{}:{}", name.size(), name);
    given.push_back(x);
  }
  const auto tracer = [&](Trace& trace, const std::vector<Trace::Id>& ids) {
    AnyValues values;
    for (const auto& [name, x] : inputs) values.emplace(name, term_handle(trace, ids[values.size()]));
    for (const auto& [name, x] : parameters) values.emplace(name, term_handle(trace, trace.add_weight(name, x)));
    const AnyValues results = run_graph(graph, std::move(values), {.trace = &trace});
    std::vector<Trace::Id> outputs;
    for (const kiln::onnx::Port& port : graph.outputs()) outputs.push_back(release<Trace::Id>(results.at(port.name)));
    return outputs;
  };
  std::optional<AnyHandles> results = plans.run(given, tracer, names);
  if (!results) return std::nullopt;
  AnyValues outputs;
  for (std::size_t i = 0; i < results->size(); ++i) outputs[graph.outputs()[i].name] = std::move((*results)[i]);
  return outputs;
}

}  // namespace kiln::detail::onnx
