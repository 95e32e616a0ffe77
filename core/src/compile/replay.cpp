#include "replay.hpp"

#include <map>
#include <ranges>
#include <set>

namespace kiln::detail {

std::vector<Trace::Id> needed_terms(const Trace& trace, const std::vector<Trace::Id>& outputs) {
  std::set<Trace::Id, std::greater<>> found(outputs.begin(), outputs.end());
  // Operands have lower numbers, so the loop meets them later.
  for (const Trace::Id id : found) {
    if (trace[id].value == nullptr) found.insert(trace[id].operands.begin(), trace[id].operands.end());
  }
  return {found.rbegin(), found.rend()};
}

Replay::Replay(const Trace& trace, const std::vector<Trace::Id>& inputs, const std::vector<Trace::Id>& outputs) {
  std::map<Trace::Id, Slot> slots;
  for (const Trace::Id id : inputs) slots[id] = slot_count_++;
  const auto read_of = [&](Trace::Id id) {
    return trace[id].value != nullptr ? Read{trace[id].value} : Read{nullptr, slots.at(id)};
  };
  std::optional<Trace::Id> last_first_result;
  for (const Trace::Id id : needed_terms(trace, outputs)) {
    const Trace::Term& term = trace[id];
    if (!term.op || term.value != nullptr) continue;
    if (std::exchange(last_first_result, id - term.result) != id - term.result) {
      steps_.push_back({*term.op});
      for (const Trace::Id operand : term.operands) steps_.back().operands.push_back(read_of(operand));
    }
    steps_.back().results.resize(term.result, unused);
    steps_.back().results.push_back(slots[id] = slot_count_++);
  }
  for (const Trace::Id id : outputs) outputs_.push_back(read_of(id));

  std::set<Slot> read_later;
  const auto mark_last_reads = [&](std::vector<Read>& reads) {
    for (Read& read : std::views::reverse(reads)) read.is_last = read_later.insert(read.slot).second;
  };
  mark_last_reads(outputs_);
  for (Step& step : std::views::reverse(steps_)) mark_last_reads(step.operands);
}

AnyHandle Replay::Read::from(AnyHandles& frame) const {
  if (constant != nullptr) return *constant;
  return is_last ? std::exchange(frame[slot], {}) : frame[slot];
}

AnyHandles Replay::run(Device device, const AnyHandles& inputs) const {
  AnyHandles frame = inputs;
  frame.resize(slot_count_);
  AnyHandles operands;
  for (const Step& step : steps_) {
    for (const Read& read : step.operands) operands.push_back(read.from(frame));
    AnyHandles results = run_any_op(step.op, operands, device);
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
