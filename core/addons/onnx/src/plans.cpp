#include "kiln/onnx/plans.hpp"

#include "compiler.hpp"

namespace kiln::detail::onnx {
namespace {

/// A plan would unroll a loop, and would skip whatever else a user's operator does.
bool suits_plans(const Program& program) {
  return program.own_operators.empty() && !program.operator_counts.contains("Loop") &&
         !program.operator_counts.contains("Scan");
}

/// Stands in for the backend. Its tensors are the terms of `trace`.
Runner runner_into(Trace& trace) {
  const auto run = [&trace](const graph::AnyOp& op, const std::vector<std::any>& given) {
    std::vector<Trace::Id> operands;
    operands.reserve(given.size());
    for (const std::any& x : given) operands.push_back(std::any_cast<Trace::Id>(x));
    std::vector<Erased> results;
    for (const Trace::Id id : trace.add(op, std::move(operands))) results.push_back({id, trace[id].meta});
    return results;
  };
  return {run, [&trace](const std::any& x) { return trace.read(std::any_cast<Trace::Id>(x)); }};
}

}  // namespace

std::optional<ErasedValues> ModelPlans::run(const kiln::onnx::Graph& graph, const Runner& runner, Device device,
                                            const Parameters& parameters, SameTensor is_same,
                                            const ErasedValues& inputs) const {
  if (!suits_plans(graph.program())) return std::nullopt;
  std::unique_lock lock(mutex_);
  const auto is_unchanged = [&](const auto& a, const auto& b) {
    return is_same(a.second.primitive, b.second.primitive);
  };
  if (basis_ == nullptr || &basis_->graph.program() != &graph.program() || basis_->device != device ||
      !std::ranges::equal(basis_->parameters, parameters, is_unchanged))
    basis_ = std::make_shared<const Basis>(Basis{graph, device, parameters, Plans(runner)});
  const Plans plans = basis_->plans;
  lock.unlock();

  std::string names;
  std::vector<Erased> given;
  for (const auto& [name, x] : inputs) {
    names += text("{}:{}", name.size(), name);
    given.push_back(x);
  }
  const auto tracer = [&](Trace& trace, const std::vector<Trace::Id>& ids) {
    ErasedValues values;
    for (const auto& [name, x] : inputs) values.emplace(name, Erased{ids[values.size()], x.meta});
    for (const auto& [name, x] : parameters) values.emplace(name, Erased{trace.add_weight(name, x), x.meta});
    const ErasedValues results = run_graph(graph, runner_into(trace), std::move(values));
    std::vector<Trace::Id> outputs;
    for (const kiln::onnx::Port& port : graph.outputs())
      outputs.push_back(std::any_cast<Trace::Id>(results.at(port.name).primitive));
    return outputs;
  };
  std::optional<std::vector<Erased>> results = plans.run(given, tracer, names);
  if (!results) return std::nullopt;
  ErasedValues outputs;
  for (std::size_t i = 0; i < results->size(); ++i) outputs[graph.outputs()[i].name] = std::move((*results)[i]);
  return outputs;
}

}  // namespace kiln::detail::onnx
