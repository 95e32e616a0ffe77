#include <algorithm>

#include "kiln/graph/compile.hpp"
#include "replay.hpp"

namespace kiln::detail {

Trace::Id Trace::add_term(Term term) {
  terms_.push_back(std::move(term));
  return terms_.size() - 1;
}

Trace::Id Trace::add_weight(std::string name, AnyHandle weight) {
  return add_term({.meta = meta_in_graph(weight),
                   .is_constant = true,
                   .value = std::make_shared<const AnyHandle>(std::move(weight)),
                   .name = std::move(name)});
}

std::vector<Trace::Id> Trace::add(const graph::AnyOp& op, std::vector<Id> operands) {
  const auto* attention = op.as<op::Attention>();
  require(op.as<op::Random>() == nullptr && op.as<op::DropoutMask>() == nullptr &&
              (attention == nullptr || attention->options.dropout_p == 0),
          "{}: a plan would repeat the same random numbers", op.name());
  require(op.as<op::ToDevice>() == nullptr, "a plan runs on one device");
  std::vector<TensorMeta> metas;
  metas.reserve(operands.size());
  for (const Id id : operands) metas.push_back(terms_[id].meta);
  const bool is_constant = std::ranges::all_of(operands, [&](Id id) { return terms_[id].is_constant; });
  std::vector<Id> results;
  for (const TensorMeta& meta : op.infer(std::move(metas)))
    results.push_back(add_term({meta, op, operands, results.size(), is_constant}));
  return results;
}

void Trace::compute(const std::vector<Id>& ids) {
  AnyHandles values = Replay(*this, {}, ids).run(device_, {});
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (terms_[ids[i]].value == nullptr) terms_[ids[i]].value = std::make_shared<const AnyHandle>(std::move(values[i]));
  }
}

TensorData Trace::read(Id id) {
  require(terms_[id].is_constant, "a plan cannot depend on the values of its inputs");
  if (terms_[id].op && terms_[id].op->as<op::Constant>() != nullptr) return terms_[id].op->as<op::Constant>()->data;
  return AnyBackend::read(Replay(*this, {}, {id}).run(device_, {})[0]);
}

graph::Capture::Primitive CapturedCall::input(Trace::Id id) {
  terms_.push_back(id);
  const TensorMeta& meta = trace_[id].meta;
  return RecorderAccess::input(recorder_, {std::to_string(terms_.size() - 1), meta.shape.dims(), meta.dtype});
}

graph::Capture::Primitive CapturedCall::weight(AnyHandle value) {
  return input(trace_.add_weight(std::to_string(terms_.size()), std::move(value)));
}

Trace::Id CapturedCall::finish(const graph::Capture::Primitive& output) {
  RecorderAccess::output(recorder_, "output", output);
  const graph::Graph graph = recorder_.graph();
  std::vector<Trace::Id> ids(graph.values().size());
  for (const auto& [input, value] : graph.inputs()) ids[value] = terms_[std::stoul(input.name)];
  for (const graph::Graph::Node& node : graph.nodes()) {
    std::vector<Trace::Id> operands;
    operands.reserve(node.inputs.size());
    for (const std::size_t value : node.inputs) operands.push_back(ids[value]);
    const std::vector<Trace::Id> results = trace_.add(node.op, std::move(operands));
    for (std::size_t i = 0; i < results.size(); ++i) ids[node.outputs[i]] = results[i];
  }
  return ids[graph.outputs()[0]];
}

}  // namespace kiln::detail
