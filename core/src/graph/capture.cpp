#include "kiln/graph/capture.hpp"

#include <atomic>

#include "open_sizes.hpp"

namespace kiln::graph {
namespace {

using detail::OpenSizes;

std::atomic<std::uint64_t> recordings = 0;
thread_local Recorder* active_recorder = nullptr;

}  // namespace

TensorData Capture::read(const Primitive& x) {
  detail::fail("the captured tensor {} has no values; a graph cannot record code that looks at them", x.described);
}

std::vector<Capture::Primitive> Capture::record(const AnyOp& op, const std::vector<Primitive>& operands) {
  detail::require(active_recorder != nullptr, "{}: the Capture backend needs a graph::Recorder on this thread",
                  op.name());
  std::vector<TensorDescription> described;
  std::vector<TensorMeta> metas;
  for (const Primitive& operand : operands) {
    described.push_back(active_recorder->describe(operand));
    metas.push_back(operand.described);
  }
  const std::vector<TensorDescription> outputs = active_recorder->graph_.add(op, described).outputs;
  const std::vector<std::uint64_t> marks = detail::marks_of_results(op, metas, outputs);
  std::vector<Primitive> results;
  for (const TensorDescription& value : outputs) {
    const Shape shape = OpenSizes::marked(value.shape, marks[results.size()]);
    results.push_back({{shape, value.dtype}, value.id, active_recorder->serial_});
  }
  return results;
}

Recorder::Recorder()
    : serial_(++recordings),
      outer_(std::exchange(active_recorder, this)),
      read_before_(std::exchange(OpenSizes::read_on_this_thread(), 0)) {}

Recorder::~Recorder() {
  active_recorder = outer_;
  OpenSizes::read_on_this_thread() |= read_before_;
}

Capture::Primitive Recorder::add_input(const Input& input, const std::optional<Shape>& example) {
  Dims sizes = input.shape.value();
  std::uint64_t marks = 0;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != -1) continue;
    sizes[axis] = 1;
    marks |= std::uint64_t{1} << (8 * axis + std::min(open_sizes_++, OpenSizes::bits - 1));
  }
  const TensorDescription value =
      graph_.add_input(input, TensorMeta{example.value_or(sizes).dims(), input.dtype.value()});
  input_marks_.push_back(marks);
  return {{OpenSizes::marked(value.shape, marks), value.dtype}, value.id, serial_};
}

void Recorder::add_output(const Capture::Primitive& x, const std::string& name) {
  graph_.add_output(describe(x), name);
  sizes_read_ |= OpenSizes::read_on_this_thread();
}

Graph Recorder::graph() const {
  Graph recorded = graph_;
  for (std::size_t i = 0; i < input_marks_.size(); ++i) {
    auto& [input, id] = recorded.inputs_[i];
    for (std::size_t axis = 0; axis < input.shape->size(); ++axis) {
      if ((input_marks_[i] >> (8 * axis) & sizes_read_) == 0) continue;
      (*input.shape)[axis] = recorded.values_[id].meta.shape[axis];
      input.remark += detail::text("{}dim {} was open, but the recorded code read its size",
                                   input.remark.empty() ? "" : "; ", axis);
    }
  }
  return recorded.pruned();
}

TensorDescription Recorder::describe(const Capture::Primitive& x) const {
  detail::require(x.recording == serial_, "the captured tensor {} belongs to another recording", x.described);
  return graph_.value(x.id);
}

}  // namespace kiln::graph
