#include "kiln/graph/replay.hpp"

#include <ranges>

namespace kiln::detail {

Replay::Replay(const graph::Graph& graph, const std::vector<std::size_t>& inputs,
               const std::vector<std::size_t>& outputs, const KnownValues& known) {
  std::unordered_map<std::size_t, Slot> slots;
  for (const std::size_t id : inputs) slots[id] = slot_count_++;
  const auto is_known = [&](std::size_t id) { return id < known.size() && known[id] != nullptr; };
  const auto read_of = [&](std::size_t id) { return is_known(id) ? Read{known[id]} : Read{nullptr, slots.at(id)}; };
  const auto is_at_hand = [&](std::size_t id) { return is_known(id) || slots.contains(id); };
  for (const std::size_t index : graph.nodes_for(outputs, is_at_hand)) {
    const graph::Graph::Node& node = graph.nodes()[index];
    ops_.push_back(node.op);
    Step& step = steps_.emplace_back(Step{node.name});
    for (const std::size_t id : node.inputs) step.operands.push_back(read_of(id));
    for (const std::size_t id : node.outputs) step.results.push_back(slots[id] = slot_count_++);
  }
  for (const std::size_t id : outputs) outputs_.push_back(read_of(id));
  mark_last_reads();
}

void Replay::mark_last_reads() {
  std::vector<bool> is_read_later(slot_count_);
  const auto mark = [&](std::vector<Read>& reads) {
    for (Read& read : std::views::reverse(reads)) {
      if (read.slot == unused) continue;
      read.is_last = !is_read_later[read.slot];
      is_read_later[read.slot] = true;
    }
  };
  mark(outputs_);
  for (Step& step : std::views::reverse(steps_)) {
    for (Slot& slot : step.results) slot = is_read_later[slot] ? slot : unused;
    mark(step.operands);
  }
}

AnyHandle Replay::Read::from(AnyHandles& frame) const {
  if (constant != nullptr) return *constant;
  return is_last ? std::exchange(frame[slot], {}) : frame[slot];
}

AnyHandles Replay::run(const std::vector<graph::AnyOp>& ops, Device device, AnyHandles inputs) const {
  return run([&](std::size_t step, std::span<AnyHandle> operands) { return run_any_op(ops[step], operands, device); },
             std::move(inputs));
}

AnyHandles Replay::run(const RunStep& run_step, AnyHandles inputs) const {
  AnyHandles frame = std::move(inputs);
  frame.resize(slot_count_);
  AnyHandles operands;
  for (std::size_t number = 0; number < steps_.size(); ++number) {
    const Step& step = steps_[number];
    for (const Read& read : step.operands) operands.push_back(read.from(frame));
    const auto compute = [&] { return run_step(number, operands); };
    AnyHandles results = step.name.empty() ? compute() : in_context(node_context(step.name), compute);
    operands.clear();
    for (std::size_t i = 0; i < step.results.size(); ++i) {
      if (step.results[i] != unused) frame[step.results[i]] = std::move(results[i]);
    }
  }
  AnyHandles outputs;
  outputs.reserve(outputs_.size());
  for (const Read& read : outputs_) outputs.push_back(read.from(frame));
  return outputs;
}

}  // namespace kiln::detail
