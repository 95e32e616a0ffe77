#include "open_plan.hpp"

#include <algorithm>

#include "../graph/size_binding.hpp"

namespace kiln::detail {
namespace {

/// An axis of 0 or 1 takes other paths through most models, as in broadcasting.
constexpr std::int64_t least_open_size = 2;

std::vector<Trace::Id> joined(std::vector<Trace::Id> ids, const std::vector<Trace::Id>& more) {
  ids.insert(ids.end(), more.begin(), more.end());
  return ids;
}

/// The constants that follow the sizes, and that are outputs or operands of an op that depends on the inputs.
std::vector<Trace::Id> constants_of_sizes(const Trace& trace) {
  std::set<Trace::Id> read(trace.outputs.begin(), trace.outputs.end());
  for (const std::size_t index : trace.nodes_for(trace.outputs)) {
    const graph::Graph::Node& node = trace.graph().nodes()[index];
    if (!trace.is_constant(node.outputs[0])) read.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(read, [&](Trace::Id id) { return !trace.follows_sizes(id); });
  return {read.begin(), read.end()};
}

std::vector<Trace::Id> assumed_values(const Trace& trace) {
  return map_operand([](const Trace::Assumption& assumption) { return assumption.id; }, trace.assumptions);
}

/// Whether `with_open_sizes` shares the open sizes among both in the same way. So a result never depends on which sizes
/// came first.
bool open_alike(const std::vector<TensorMeta>& examples, const std::vector<TensorMeta>& inputs) {
  std::map<std::int64_t, std::int64_t> forward;
  std::map<std::int64_t, std::int64_t> backward;
  return std::ranges::equal(examples, inputs, [&](const TensorMeta& example, const TensorMeta& input) {
    return example.dtype == input.dtype &&
           std::ranges::equal(example.shape, input.shape, [&](std::int64_t a, std::int64_t b) {
             if (std::min(a, b) < least_open_size) return a == b;
             return forward.try_emplace(a, b).first->second == b && backward.try_emplace(b, a).first->second == a;
           });
  });
}

}  // namespace

graph::Input with_open_sizes(const std::string& name, const TensorMeta& meta) {
  Dims sizes;
  std::vector<std::string> names;
  for (const std::int64_t size : meta.shape) {
    sizes.push_back(size < least_open_size ? size : -1);
    names.push_back(size < least_open_size ? "" : text("size_of_{}", size));
  }
  return {.name = name, .shape = sizes, .dtype = meta.dtype, .size_names = std::move(names)};
}

OpenPlan::OpenPlan(const Trace& trace) : OpenPlan(trace, constants_of_sizes(trace)) {}

OpenPlan::OpenPlan(const Trace& trace, const std::vector<Trace::Id>& constants)
    : device_(trace.device()),
      sizes_(trace.graph().open_sizes()),
      assumptions_(trace.assumptions),
      from_sizes_(trace.graph(), {}, joined(constants, assumed_values(trace)), trace.tensors()),
      from_inputs_(trace.graph(), joined(trace.inputs, constants), trace.outputs, trace.tensors()) {
  for (const auto& [input, id] : trace.graph().inputs()) {
    if (trace.is_constant(id)) continue;
    inputs_.push_back(input);
    examples_.push_back(trace.meta(id).example());
  }
}

std::optional<OpenPlan::Bound> OpenPlan::bound_to(const std::vector<TensorMeta>& inputs) const {
  if (!open_alike(examples_, inputs)) return std::nullopt;
  SizeBinding::Values values;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].shape;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      if (inputs_[i].shape.value()[axis] == -1)
        values[inputs_[i].size_names[axis]] = shape[axis];
      else if (shape[axis] != examples_[i].shape[axis])
        return std::nullopt;
    }
  }
  SizeBinding binding(sizes_, std::move(values));
  if (binding.unmet_condition()) return std::nullopt;

  const auto bound_ops = [&](const Replay& replay) {
    return map_operand([&](const graph::AnyOp& op) { return binding.bound(op); }, replay.ops());
  };
  AnyHandles constants = from_sizes_.run(bound_ops(from_sizes_), device_, {});
  const std::size_t count = constants.size() - assumptions_.size();
  for (std::size_t i = 0; i < assumptions_.size(); ++i) {
    if (!assumptions_[i].holds(AnyBackend::read(constants[count + i]))) return std::nullopt;
  }
  constants.resize(count);
  return Bound{bound_ops(from_inputs_), std::move(constants)};
}

AnyHandles OpenPlan::run(const Bound& bound, AnyHandles inputs) const {
  inputs.insert(inputs.end(), bound.constants.begin(), bound.constants.end());
  return from_inputs_.run(bound.ops, device_, std::move(inputs));
}

}  // namespace kiln::detail
