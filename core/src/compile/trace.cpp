#include <algorithm>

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
      sources_(graph_.values().size(), Source::inputs),
      tensors_(graph_.values().size()) {
  for (const auto& [input, id] : graph_.inputs()) {
    if (weights.contains(id))
      set_tensor(id, std::make_shared<const AnyHandle>(weights.at(id)));
    else
      inputs.push_back(id);
  }
  for (const graph::Graph::Node& node : graph_.nodes()) note_results(node);
}

void Trace::note_results(const graph::Graph::Node& node) {
  sources_.resize(graph_.values().size());
  tensors_.resize(graph_.values().size());
  Source source = obstacle_in(node.op) ? Source::inputs : Source::weights;
  for (const Id id : node.inputs) source = std::max(source, sources_[id]);
  if (source == Source::weights && node.op.has_open_sizes()) source = Source::sizes;
  for (const Id id : node.outputs) sources_[id] = source;
}

void Trace::set_tensor(Id id, std::shared_ptr<const AnyHandle> tensor) {
  if (tensor != nullptr) sources_[id] = Source::weights;
  tensors_[id] = std::move(tensor);
}

Trace::Id Trace::add_input(const graph::Input& input, const TensorMeta& example) {
  sources_.push_back(Source::inputs);
  tensors_.emplace_back();
  return inputs.emplace_back(graph_.add_input(input, example).id);
}

Trace::Id Trace::add_weight(const std::string& name, AnyHandle weight) {
  const TensorMeta meta = meta_in_graph(weight);
  sources_.push_back(Source::weights);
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

std::vector<Trace::Id> Trace::needed_values() const {
  std::vector<Id> ids = outputs;
  for (const Assumption& assumption : assumptions) ids.push_back(assumption.id);
  return ids;
}

std::vector<std::size_t> Trace::nodes_for(const std::vector<Id>& ids) const {
  return graph_.nodes_for(ids, [&](Id id) { return tensors_[id] != nullptr; });
}

AnyHandles Trace::computed(const std::vector<Id>& ids, const std::function<SymInt(SymInt)>& value_of) const {
  const Replay replay(graph_, {}, ids, tensors_);
  const auto bound = [&](const graph::AnyOp& op) { return op.with_sizes(graph_.open_sizes(), value_of); };
  return replay.run(map_operand(bound, replay.ops()), device_, {});
}

void Trace::compute(std::vector<Id> ids) {
  // The small values on the way are kept too, so that no chain of them is computed twice.
  for (const std::size_t index : nodes_for(ids)) {
    for (const Id id : graph_.nodes()[index].outputs) {
      if (meta(id).shape.example().numel() <= most_elements_of_small) ids.push_back(id);
    }
  }
  AnyHandles values = computed(ids, [](SymInt size) { return static_cast<std::int64_t>(size); });
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (tensors_[ids[i]] == nullptr) set_tensor(ids[i], std::make_shared<const AnyHandle>(std::move(values[i])));
  }
}

TensorData Trace::read(Id id) {
  if (!is_constant(id)) throw Untraceable(text("it reads the values of a tensor, {}", meta(id)));
  const graph::Graph::Node* node = producer(id);
  if (const auto* constant = node != nullptr ? node->op.as<op::Constant>() : nullptr) return constant->data;
  if (tensors_[id] == nullptr) compute({id});
  return AnyBackend::read(*tensors_[id]);
}

AnyHandles Trace::at_example(const std::vector<Id>& ids) const {
  return computed(ids, [](SymInt size) { return size.example(); });
}

CapturedCall::CapturedCall(Device device) : device_(device) { RecorderAccess::record_for_a_plan(recorder_); }

graph::Capture::Primitive CapturedCall::input(const TensorMeta& meta) {
  return RecorderAccess::input(recorder_, {text("input_{}", inputs_++), meta.shape.dims(), meta.dtype});
}

SymInt CapturedCall::open_size(const std::string& name, std::int64_t example) {
  const graph::Input input{.name = name, .shape = Dims{-1}, .dtype = DType::u8, .size_names = {name}};
  return RecorderAccess::input(recorder_, input, Shape{example}).described.shape.sym_size(0);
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
