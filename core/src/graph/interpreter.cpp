#include "kiln/graph/interpreter.hpp"

#include "kiln/graph/inspect.hpp"

namespace kiln::detail {
namespace {

// An operator of a user's calls Kiln's functions, which cannot pass this on.
thread_local const RunTarget* active_target = nullptr;

const RunTarget& running_target() {
  require(active_target != nullptr, "an Array works only within an operator of a running model");
  return *active_target;
}

}  // namespace

RunningModel::RunningModel(const RunTarget& target) : outer_(std::exchange(active_target, &target)) {}
RunningModel::~RunningModel() { active_target = outer_; }

AnyHandle term_handle(const Trace& trace, Trace::Id id) { return hold(trace.meta(id), id); }

TensorData Interpreted::read(const Primitive& x) {
  Trace* trace = running_target().trace;
  return trace != nullptr ? trace->read(release<Trace::Id>(x)) : AnyBackend::read(x);
}

bool Interpreted::takes_fused_lstm(const Primitive& x) {
  const RunTarget& target = running_target();
  if (target.flops != nullptr || ActiveRunner()->suits_fused_kernels == nullptr) return false;
  // A traced value is on no backend.
  const AnyHandle like = target.trace != nullptr ? Value<AnyBackend>::stand_in(meta(x).example()) : x;
  if (!ActiveRunner()->suits_fused_kernels(like)) return false;
  if (target.trace != nullptr) throw Untraceable("the backend has a faster kernel for its LSTM than a plan can hold");
  return true;
}

AnyHandles Interpreted::run_flat(const graph::AnyOp& op, AnyHandles operands) {
  const RunTarget& target = running_target();
  if (target.trace != nullptr) {
    const auto term_of = [](const AnyHandle& x) { return release<Trace::Id>(x); };
    return map_operand([&](Trace::Id id) { return term_handle(*target.trace, id); },
                       target.trace->add(op, map_operand(term_of, operands)));
  }
  if (target.flops != nullptr) {
    const std::vector<TensorMeta> metas = map_operand(meta_in_graph, operands);
    *target.flops += flops_of(op, metas, op.infer(metas)[0].shape);
  }
  return run_any_op(op, operands, target.device);
}

std::set<Slot> Wiring::reads() const {
  std::set<Slot> slots(inputs.begin(), inputs.end());
  slots.insert(captured.begin(), captured.end());
  return slots;
}

}  // namespace kiln::detail
