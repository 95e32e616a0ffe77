#include "prepare.hpp"

#include "deferred.hpp"

namespace kiln::detail::realtime {
namespace {

/// For each value, whether an op reads it that has no kernel for quantized weights.
std::vector<bool> read_as_floats(const Trace& trace) {
  std::vector<bool> found(trace.tensors().size());
  for (const Trace::Id id : trace.outputs) found[id] = true;
  for (const std::size_t index : trace.nodes_for(trace.outputs)) {
    const graph::Graph::Node& node = trace.graph().nodes()[index];
    const auto* lookup = node.op.as<op::IndexSelect>();
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_weight = i == 1 && node.op.as<op::Linear>() != nullptr;
      const bool is_table = i == 0 && lookup != nullptr && lookup->dim == 0;
      if (!is_weight && !is_table) found[node.inputs[i]] = true;
    }
  }
  return found;
}

Place place_of(const cpu::Handle& constant, bool needs_floats) {
  if (auto matrix = needs_floats ? nullptr : cpu::quantized_matrix_along(1, constant))
    return {.array = {Cpu::meta(constant), {}, nullptr, nullptr}, .quantized = std::move(matrix)};
  // `wrap` copies memory that code outside Kiln may change.
  return {cpu::take(cpu::wrap(cpu::take(constant)))};
}

/// The constants that the steps read.
KnownValues constant_places(const Trace& trace) {
  const std::vector<bool> needs_floats = read_as_floats(trace);
  KnownValues places(trace.tensors().size());
  const auto add = [&](Trace::Id id) {
    if (trace.tensors()[id] == nullptr || places[id] != nullptr) return;
    const Place place = place_of(AnyBackend::unwrap<Cpu>(*trace.tensors()[id]), needs_floats[id]);
    places[id] = std::make_shared<const AnyHandle>(AnyBackend::wrap<Preparing>(place));
  };
  std::ranges::for_each(trace.outputs, add);
  for (const std::size_t index : trace.nodes_for(trace.outputs))
    std::ranges::for_each(trace.graph().nodes()[index].inputs, add);
  return places;
}

}  // namespace

Trace trace_on_cpu(const Plans::Tracer& tracer) {
  const BackendScope scope(BackendChoice::of<Cpu>());
  return Plans().simplified(tracer);
}

std::vector<Place> add_steps(const Trace& trace, std::vector<Place> inputs, const SpecialSteps& special) {
  const Unwatched unwatched;
  const Replay replay(trace.graph(), trace.inputs, trace.outputs, constant_places(trace));
  const BackendScope scope(BackendChoice::of<Preparing>());
  const auto add_step = [&](std::size_t step, std::span<AnyHandle> operands) {
    const graph::AnyOp& op = replay.ops()[step];
    if (special) {
      const AnyHandles copies(operands.begin(), operands.end());
      std::vector<Place> results = special(op, map_operand(AnyBackend::unwrap<Preparing>, copies));
      if (!results.empty()) return map_operand(AnyBackend::wrap<Preparing>, std::move(results));
    }
    return run_any_op(op, operands, Device::cpu());
  };
  return map_operand(AnyBackend::unwrap<Preparing>,
                     replay.run(add_step, map_operand(AnyBackend::wrap<Preparing>, std::move(inputs))));
}

}  // namespace kiln::detail::realtime
