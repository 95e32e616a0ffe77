#include <algorithm>

#include "../graph/replay.hpp"
#include "kiln/graph/plans.hpp"
#include "rewrite.hpp"

namespace kiln::detail {

std::optional<std::string> obstacle_in(const graph::AnyOp& op) {
  const auto* attention = op.as<op::Attention>();
  const bool has_dropout = attention != nullptr && attention->options.dropout_p > 0;
  if (op.as<op::Random>() != nullptr || op.as<op::DropoutMask>() != nullptr || has_dropout)
    return text("it draws random numbers, in {}", op.name());
  if (op.as<op::ToDevice>() != nullptr) return "it moves a tensor to another device";
  return std::nullopt;
}

Trace::Trace(Device device, graph::Graph recorded, const std::map<Id, AnyHandle>& weights)
    : device_(device),
      graph_(std::move(recorded)),
      is_constant_(graph_.values().size()),
      tensors_(graph_.values().size()) {
  for (const auto& [input, id] : graph_.inputs()) {
    is_constant_[id] = weights.contains(id);
    if (is_constant_[id])
      tensors_[id] = std::make_shared<const AnyHandle>(weights.at(id));
    else
      inputs.push_back(id);
  }
  for (const graph::Graph::Node& node : graph_.nodes()) note_results(node);
}

void Trace::note_results(const graph::Graph::Node& node) {
  is_constant_.resize(graph_.values().size());
  tensors_.resize(graph_.values().size());
  const bool is_constant =
      !obstacle_in(node.op) && std::ranges::all_of(node.inputs, [&](Id id) -> bool { return is_constant_[id]; });
  for (const Id id : node.outputs) is_constant_[id] = is_constant;
}

Trace::Id Trace::add_input(const std::string& name, const TensorMeta& meta) {
  is_constant_.push_back(false);
  tensors_.emplace_back();
  return inputs.emplace_back(graph_.add_input({name, meta.shape.dims(), meta.dtype}).id);
}

Trace::Id Trace::add_weight(const std::string& name, AnyHandle weight) {
  const TensorMeta meta = meta_in_graph(weight);
  is_constant_.push_back(true);
  tensors_.push_back(std::make_shared<const AnyHandle>(std::move(weight)));
  return graph_.add_input({name, meta.shape.dims(), meta.dtype}).id;
}

std::vector<Trace::Id> Trace::add(const graph::AnyOp& op, std::vector<Id> operands) {
  std::vector<Id> results = graph_.append(op, std::move(operands));
  note_results(graph_.nodes().back());
  return results;
}

const graph::Graph::Node* Trace::producer(Id id) const {
  const std::optional<std::size_t>& index = graph_.values()[id].producer;
  return index ? &graph_.nodes()[*index] : nullptr;
}

std::vector<std::size_t> Trace::nodes_for(const std::vector<Id>& ids) const {
  return graph_.nodes_for(ids, [&](Id id) { return tensors_[id] != nullptr; });
}

void Trace::compute(std::vector<Id> ids) {
  // The small values on the way are kept too, so that no chain of them is computed twice.
  for (const std::size_t index : nodes_for(ids)) {
    for (const Id id : graph_.nodes()[index].outputs) {
      if (meta(id).shape.numel() <= most_elements_of_small) ids.push_back(id);
    }
  }
  AnyHandles values = Replay(graph_, {}, ids, tensors_).run(device_, {});
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (tensors_[ids[i]] == nullptr) tensors_[ids[i]] = std::make_shared<const AnyHandle>(std::move(values[i]));
  }
}

TensorData Trace::read(Id id) {
  if (!is_constant_[id]) throw Untraceable(text("it reads the values of a tensor, {}", meta(id)));
  const graph::Graph::Node* node = producer(id);
  if (const auto* constant = node != nullptr ? node->op.as<op::Constant>() : nullptr) return constant->data;
  if (tensors_[id] == nullptr) compute({id});
  return AnyBackend::read(*tensors_[id]);
}

CapturedCall::CapturedCall(Device device) : device_(device) { RecorderAccess::record_for_a_plan(recorder_); }

graph::Capture::Primitive CapturedCall::input(const TensorMeta& meta) {
  return RecorderAccess::input(recorder_, {text("input_{}", inputs_++), meta.shape.dims(), meta.dtype});
}

graph::Capture::Primitive CapturedCall::weight(AnyHandle value) {
  const TensorMeta meta = meta_in_graph(value);
  graph::Capture::Primitive captured =
      RecorderAccess::input(recorder_, {text("weight_{}", weights_.size()), meta.shape.dims(), meta.dtype});
  weights_.emplace(captured.id, std::move(value));
  return captured;
}

Trace CapturedCall::finish(const std::vector<graph::Capture::Primitive>& outputs) {
  std::vector<Trace::Id> ids;
  ids.reserve(outputs.size());
  for (const graph::Capture::Primitive& output : outputs) ids.push_back(RecorderAccess::id_of(recorder_, output));
  Trace trace(device_, std::move(RecorderAccess::graph(recorder_)), weights_);
  trace.outputs = std::move(ids);
  return trace;
}

}  // namespace kiln::detail
