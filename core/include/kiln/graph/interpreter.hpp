#pragma once

#include <algorithm>
#include <set>

#include "kiln/graph/plans.hpp"

/// What runs the models of ONNX and of `torch.export`: steps that read and write the numbered slots of a frame, and
/// whose ops either run on `AnyBackend` or are traced for a plan.
namespace kiln::detail {

/// Where the ops of a running model go.
struct RunTarget {
  /// That of the constants.
  Device device = {};
  /// If it is set, the FLOPs of convs and matrix products are added to it.
  double* flops = nullptr;
  /// If it is set, the ops are added to it and do not run. Each value then holds a `Trace::Id`.
  Trace* trace = nullptr;
};

/// While it lives, the ops of this thread's operators go to `target`.
class RunningModel {
 public:
  explicit RunningModel(const RunTarget& target);
  ~RunningModel();
  RunningModel(const RunningModel&) = delete;
  RunningModel& operator=(const RunningModel&) = delete;

 private:
  const RunTarget* outer_;
};

/// A value of `trace`, as that of a model that is being traced.
AnyHandle term_handle(const Trace& trace, Trace::Id id);

/// The backend that operators are written on. It checks every op, since a file chooses their operands.
struct Interpreted {
  using Primitive = AnyHandle;
  using Size = SymInt;
  static constexpr std::string_view name = "interpreted";

  static const TensorMeta& meta(const Primitive& x) { return AnyBackend::meta(x); }
  static TensorData read(const Primitive& x);
  static void sync(Device) {}
  /// The op that takes them checks them.
  static Primitive check_indices(const IndexRange&, Primitive indices) { return indices; }

  /// Whether `FusedLstm` may run on `AnyBackend` for this input. If so, the model has no plan.
  static bool takes_fused_lstm(const Primitive& x);

  static AnyHandles run_flat(const graph::AnyOp& op, AnyHandles operands);
  template <graph::BuiltInOp O, class... Operands>
  static Result<Interpreted, O> run(const O& op, Operands... operands) {
    return call_erased<Interpreted>(run_flat, op, std::move(operands)...);
  }
};

/// Calls `work` with the number of spatial axes as a constant.
template <class Work>
auto with_axes(std::size_t axes, const Work& work) {
  require(axes >= 1 && axes <= max_spatial_axes, "Kiln implements 1 to 3 spatial axes, not {}", axes);
  if (axes == 1) return work(std::integral_constant<std::size_t, 1>());
  if (axes == 2) return work(std::integral_constant<std::size_t, 2>());
  return work(std::integral_constant<std::size_t, 3>());
}

using Slot = std::size_t;
/// Slot 0 is never written. It stands for an omitted input or output.
inline constexpr Slot no_slot = 0;

/// The part of a step that does not depend on the file's format.
struct Wiring {
  /// As in "node 'conv1' (Conv)".
  std::string label;
  std::vector<Slot> inputs = {};
  std::vector<Slot> outputs = {};
  /// The values of outer blocks that its subgraphs read.
  std::vector<Slot> captured = {};
  /// The slots that no later step reads.
  std::vector<Slot> last_reads = {};

  std::set<Slot> reads() const;
};

/// Notes where each of a block's `own` slots is read last, unless it is one of the `outputs`.
template <class Step>
void note_last_reads(std::vector<Step>& steps, const std::vector<Slot>& outputs, const std::set<Slot>& own) {
  std::set<Slot> needed(outputs.begin(), outputs.end());
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    std::set<Slot> touched = step->reads();
    touched.insert(step->outputs.begin(), step->outputs.end());
    for (const Slot slot : touched) {
      if (own.contains(slot) && needed.insert(slot).second) step->last_reads.push_back(slot);
    }
  }
}

/// Has `run(step, inputs)` compute the outputs of each step. It owns the values that nothing reads later, so a kernel
/// may reuse their storage.
template <class Step, class Held, class Run>
void run_steps(const std::vector<Step>& steps, std::vector<Held>& frame, const Run& run) {
  for (const Step& step : steps) {
    const auto release = [&] {
      for (const Slot slot : step.last_reads) frame[slot] = {};
    };
    std::vector<Held> inputs;
    inputs.reserve(step.inputs.size());
    for (const Slot slot : step.inputs) inputs.push_back(frame[slot]);
    if (step.captured.empty()) release();
    std::vector<Held> results = in_context(step.label, [&] { return run(step, std::move(inputs)); });
    for (std::size_t i = 0; i < std::min(step.outputs.size(), results.size()); ++i) {
      if (step.outputs[i] != no_slot) frame[step.outputs[i]] = std::move(results[i]);
    }
    release();
  }
}

}  // namespace kiln::detail
