#include "kiln/graph/capture.hpp"

namespace kiln::graph {
namespace {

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
  described.reserve(operands.size());
  for (const Primitive& operand : operands) described.push_back(active_recorder->describe(operand));
  std::vector<Primitive> results;
  for (const TensorDescription& value : active_recorder->graph_.add(op, described).outputs) {
    results.push_back({value.meta(), value.id, active_recorder->serial_});
  }
  return results;
}

Recorder::Recorder() : serial_(++recordings), outer_(std::exchange(active_recorder, this)) {}
Recorder::~Recorder() { active_recorder = outer_; }

Capture::Primitive Recorder::add_input(const Input& input) {
  const TensorDescription value = graph_.add_input(input);
  return {value.meta(), value.id, serial_};
}

TensorDescription Recorder::describe(const Capture::Primitive& x) const {
  detail::require(x.recording == serial_, "the captured tensor {} belongs to another recording", x.described);
  return graph_.value(x.id);
}

}  // namespace kiln::graph
