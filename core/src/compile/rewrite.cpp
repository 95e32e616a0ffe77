#include "rewrite.hpp"

#include "replay.hpp"

namespace kiln::detail {
namespace {

Trace::Id after_rules(const Expression& y) {
  // In other dtypes, a fused op may round too differently.
  if (y.is_constant() || y.meta().dtype != DType::f32 || y.shape().numel() == 0) return y.id();
  for (const auto rule :
       {as_activation, as_hardtanh, as_attention, as_linear, as_row_norm, with_bias_inside, with_batch_norm_folded}) {
    const Replacement found = rule(y);
    // The shapes differ if a constant's broadcast added axes.
    if (found && found->meta() == y.meta()) return found->id();
  }
  return y.id();
}

}  // namespace

std::vector<std::pair<Expression, Expression>> Expression::either_way(BinaryKind kind) const {
  if (!is(kind)) return {};
  return {{(*this)[0], (*this)[1]}, {(*this)[1], (*this)[0]}};
}

std::optional<double> Expression::number() const {
  return is_constant() && shape().numel() == 1 ? std::optional(data().item<double>()) : std::nullopt;
}

Expression Expression::make(const graph::AnyOp& op, const std::vector<Expression>& operands) const {
  std::vector<Trace::Id> ids;
  ids.reserve(operands.size());
  for (const Expression& operand : operands) ids.push_back(operand.id_);
  return {*trace_, *readers_, trace_->add(op, std::move(ids))[0]};
}

Trace rewritten(const Trace& trace, std::vector<Trace::Id>& outputs) {
  const std::vector<Trace::Id> needed = needed_terms(trace, outputs);
  std::vector<std::size_t> old_readers(trace.size());
  for (const Trace::Id id : outputs) ++old_readers[id];
  for (const Trace::Id id : needed) {
    for (const Trace::Id operand : trace[id].operands) ++old_readers[operand];
  }

  Trace fresh(trace.device());
  std::vector<std::size_t> readers;
  std::vector<std::optional<Trace::Id>> renumbered(trace.size());
  for (Trace::Id id = 0; id < trace.size() && !trace[id].op && !trace[id].is_constant; ++id)
    renumbered[id] = fresh.add_term(trace[id]);
  for (const Trace::Id id : needed) {
    const Trace::Term& term = trace[id];
    if (!renumbered[id] && !term.op) renumbered[id] = fresh.add_term(term);
    if (!renumbered[id]) {
      std::vector<Trace::Id> operands;
      operands.reserve(term.operands.size());
      for (const Trace::Id operand : term.operands) operands.push_back(renumbered[operand].value());
      const std::vector<Trace::Id> results = fresh.add(term.op.value(), std::move(operands));
      for (std::size_t i = 0; i < results.size(); ++i) renumbered[id - term.result + i] = results[i];
      if (results.size() == 1) renumbered[id] = after_rules({fresh, readers, results[0]});
    }
    readers.resize(fresh.size());
    readers[renumbered[id].value()] += old_readers[id];
  }
  for (Trace::Id& id : outputs) id = renumbered[id].value();
  return fresh;
}

}  // namespace kiln::detail
