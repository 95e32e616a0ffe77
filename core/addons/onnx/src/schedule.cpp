#include "schedule.hpp"

namespace kiln::detail::onnx {

std::vector<Step> in_order(std::vector<Step> steps) {
  std::map<Slot, std::size_t> producers;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const Slot slot : steps[i].outputs) producers[slot] = i;
  }
  producers.erase(no_slot);
  std::vector<std::vector<std::size_t>> readers(steps.size());
  std::vector<std::size_t> missing(steps.size());
  // The earliest goes first, so a file that is in order keeps it.
  std::set<std::size_t> ready;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const Slot slot : steps[i].reads()) {
      if (!producers.contains(slot)) continue;
      readers[producers[slot]].push_back(i);
      ++missing[i];
    }
    if (missing[i] == 0) ready.insert(i);
  }
  std::vector<Step> sorted;
  while (!ready.empty()) {
    const std::size_t next = ready.extract(ready.begin()).value();
    sorted.push_back(std::move(steps[next]));
    for (const std::size_t reader : readers[next]) {
      if (--missing[reader] == 0) ready.insert(reader);
    }
  }
  for (std::size_t i = 0; i < steps.size(); ++i)
    require(missing[i] == 0, "the graph has a cycle, which {} is in or follows", steps[i].label);
  return sorted;
}

}  // namespace kiln::detail::onnx
