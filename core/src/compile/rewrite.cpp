#include "rewrite.hpp"

#include "../graph/size_binding.hpp"

namespace kiln::detail {
namespace {

Trace::Id after_rules(const Expression& y) {
  // In other dtypes, a fused op may round too differently.
  if (y.is_constant() || y.meta().dtype != DType::f32 || y.is_empty()) return y.id();
  for (const auto rule : {as_activation, as_hardtanh, as_attention, as_linear, as_integer_linear, as_row_norm,
                          with_bias_inside, with_batch_norm_folded}) {
    const Replacement found = rule(y);
    // The shapes differ if a constant's broadcast added axes.
    if (found && found->meta() == y.meta()) return found->id();
  }
  return y.id();
}

/// Gives `fresh` the input `id` of `trace`, and notes what each of its open sizes is there.
Trace::Id add_input_of(const Trace& trace, graph::Input input, Trace::Id id, Trace& fresh, SizeBinding::Values& sizes) {
  const TensorMeta example = trace.meta(id).example();
  const std::vector<std::string> names = input.size_names;
  for (std::size_t axis = 0; axis < names.size(); ++axis) {
    if (!trace.graph().open_sizes().is_fixed(names[axis])) continue;
    input.shape.value()[axis] = example.shape[axis];
    input.size_names[axis].clear();
  }
  const Trace::Id added = fresh.add_input(input, example);
  for (std::size_t axis = 0; axis < names.size(); ++axis) sizes[names[axis]] = fresh.meta(added).shape.dims().sym(axis);
  return added;
}

}  // namespace

std::vector<std::pair<Expression, Expression>> Expression::either_way(BinaryKind kind) const {
  if (!is(kind)) return {};
  return {{(*this)[0], (*this)[1]}, {(*this)[1], (*this)[0]}};
}

std::optional<double> Expression::number() const {
  if (!trace_->is_fixed(id_) || shape().numel() != 1) return std::nullopt;
  return trace_->read(id_).item<double>();
}

Expression Expression::make(const graph::AnyOp& op, const std::vector<Expression>& operands) const {
  std::vector<Trace::Id> ids;
  ids.reserve(operands.size());
  for (const Expression& operand : operands) ids.push_back(operand.id_);
  return {*trace_, *readers_, trace_->add(op, std::move(ids))[0]};
}

Trace rewritten(const Trace& trace) {
  const graph::Graph& old = trace.graph();
  const std::vector<std::size_t> needed = old.nodes_for(trace.outputs);
  std::vector<std::size_t> old_readers(old.values().size());
  for (const Trace::Id id : trace.outputs) ++old_readers[id];
  for (const std::size_t index : needed) {
    for (const Trace::Id id : old.nodes()[index].inputs) ++old_readers[id];
  }

  Trace fresh(trace.device());
  const OpenSizes::Scope formulas(fresh.open_sizes());
  std::vector<std::size_t> readers;
  std::vector<Trace::Id> new_ids(old.values().size());
  const auto replace = [&](Trace::Id id, Trace::Id new_id) {
    new_ids[id] = new_id;
    readers.resize(fresh.graph().values().size());
    readers[new_id] += old_readers[id];
  };
  SizeBinding::Values sizes;
  for (const auto& [input, id] : old.inputs()) {
    if (!trace.is_constant(id))
      replace(id, add_input_of(trace, input, id, fresh, sizes));
    else if (old_readers[id] > 0)
      replace(id, fresh.add_weight(input.name, *trace.tensors()[id]));
  }
  SizeBinding binding(old.open_sizes(), std::move(sizes));
  require(!binding.unmet_condition(), "a trace does not take the sizes that it was made with");
  for (const std::size_t index : needed) {
    const graph::Graph::Node& node = old.nodes()[index];
    if (const std::optional<std::string> reason = obstacle_in(node.op)) throw Untraceable(*reason);
    std::vector<Trace::Id> operands = node.inputs;
    for (Trace::Id& id : operands) id = new_ids[id];
    const std::vector<Trace::Id> results = fresh.add(binding.bound(node.op), std::move(operands));
    for (std::size_t i = 0; i < results.size(); ++i) {
      fresh.set_tensor(results[i], trace.tensors()[node.outputs[i]]);
      replace(node.outputs[i], results.size() == 1 ? after_rules({fresh, readers, results[i]}) : results[i]);
    }
  }
  for (const Trace::Id id : trace.outputs) fresh.outputs.push_back(new_ids[id]);
  return fresh;
}

}  // namespace kiln::detail
