#include "kiln/graph/capture.hpp"

#include <algorithm>
#include <atomic>

namespace kiln::graph {
namespace {

std::atomic<std::uint64_t> recordings = 0;
thread_local Recorder* active_recorder = nullptr;

bool is_open_axis(const Input& input, std::size_t axis) { return input.shape.value()[axis] == -1; }

/// "x_1" for dim 1 of the input "x". An input's name may have any letters, but a size's may not.
std::string size_name_for(const Graph& graph, const Input& input, std::size_t axis) {
  const std::string stem =
      detail::OpenSizes::is_name(input.name) ? input.name : detail::text("input{}", graph.inputs().size());
  std::string name = detail::text("{}_{}", stem, axis);
  while (graph.open_sizes().has_name(name)) name += '_';
  return name;
}

}  // namespace

TensorData Capture::read(const Primitive& x) {
  if (active_recorder != nullptr && active_recorder->is_for_a_plan_)
    throw detail::Untraceable(detail::text("it reads the values of a tensor, {}", x.described));
  detail::fail("the captured tensor {} has no values; a graph cannot record code that looks at them", x.described);
}

std::vector<Capture::Primitive> Capture::record(const AnyOp& op, const std::vector<Primitive>& operands) {
  detail::require(active_recorder != nullptr, "{}: the Capture backend needs a graph::Recorder on this thread",
                  op.name());
  std::vector<std::size_t> ids;
  ids.reserve(operands.size());
  for (const Primitive& operand : operands) ids.push_back(active_recorder->id_of(operand));
  std::vector<Primitive> results;
  Graph& graph = active_recorder->graph_;
  for (const std::size_t id : graph.append(op.with_sizes(graph.open_sizes(), detail::OpenSizes::Scope::adopted), ids))
    results.push_back(active_recorder->captured(id));
  return results;
}

Recorder::Recorder() : serial_(++recordings), outer_(std::exchange(active_recorder, this)) {}
Recorder::~Recorder() { active_recorder = outer_; }

Capture::Primitive Recorder::add_input(const Input& given, const std::optional<Shape>& example) {
  Input input = given;
  Dims sizes = input.shape.value();
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != -1) continue;
    sizes[axis] = 1;
    input.size_names.resize(sizes.size());
    if (input.size_names[axis].empty()) input.size_names[axis] = size_name_for(graph_, input, axis);
  }
  const detail::OpenSizes::Scope own(graph_.open_sizes());  // this recorder need not be the innermost
  return captured(graph_.add_input(input, TensorMeta{example.value_or(sizes), input.dtype.value()}).id);
}

void Recorder::add_output(const Capture::Primitive& x, const std::string& name) {
  graph_.add_output(graph_.value(id_of(x)), name);
  sizes_of_outputs_ = graph_.open_sizes();
}

Graph Recorder::graph() const {
  Graph recorded = graph_;
  recorded.sizes_ = sizes_of_outputs_;
  for (auto& [input, id] : recorded.inputs_) {
    for (std::size_t axis = 0; axis < input.size_names.size(); ++axis) {
      if (!recorded.sizes_.is_fixed(input.size_names[axis])) continue;
      input.shape.value()[axis] = recorded.values_[id].meta.shape.example()[axis];
      input.remark += detail::text("{}dim {} was open, but the recorded code read its size",
                                   input.remark.empty() ? "" : "; ", axis);
    }
  }
  return recorded.pruned();
}

std::size_t Recorder::id_of(const Capture::Primitive& x) const {
  detail::require(x.recording == serial_, "the captured tensor {} belongs to another recording", x.described);
  return x.id;
}

}  // namespace kiln::graph

void kiln::detail::name_sizes_by_axis(std::span<graph::Input> inputs) {
  std::size_t last_open = 0;
  for (const graph::Input& input : inputs) {
    for (std::size_t axis = 0; axis < input.shape.value().size(); ++axis)
      last_open = graph::is_open_axis(input, axis) ? std::max(last_open, axis) : last_open;
  }
  for (graph::Input& input : inputs) {
    input.size_names.resize(input.shape.value().size());
    for (std::size_t axis = 0; axis < input.size_names.size(); ++axis) {
      if (graph::is_open_axis(input, axis))
        input.size_names[axis] = axis == 0 ? "batch" : last_open == 1 ? "length" : text("size{}", axis);
    }
  }
}

void kiln::detail::refuse_recording(const std::string& reason) {
  const graph::Recorder* recorder = graph::active_recorder;
  if (recorder != nullptr && RecorderAccess::is_for_a_plan(*recorder)) throw Untraceable(reason);
  fail("a graph cannot record the model, since {}", reason);
}
