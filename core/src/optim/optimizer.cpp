#include "kiln/optim/optimizer.hpp"

#include <algorithm>

namespace kiln::detail {

void require_distinct_leaves(std::vector<std::pair<std::uint64_t, std::string_view>> leaves) {
  std::ranges::sort(leaves);
  const auto twin = std::ranges::adjacent_find(
      leaves, [](const auto& a, const auto& b) { return a.first != 0 && a.first == b.first; });
  if (twin == leaves.end()) return;
  fail("step: '{}' and '{}' are copies of one parameter; make each by itself, or use one field twice to tie weights",
       twin->second, std::next(twin)->second);
}

std::map<std::string, SavedOptimizerEntry> split_optimizer_state(const StateDict& state,
                                                                 std::span<const std::string_view> slots) {
  std::map<std::string, SavedOptimizerEntry> entries;
  for (const auto& [key, data] : state) {
    const std::size_t dot = key.rfind('.');
    const std::string_view part = dot == std::string::npos ? "" : std::string_view(key).substr(dot + 1);
    const auto slot = std::ranges::find(slots, part);
    require(part == "step" || part == "master" || slot != slots.end(),
            "the tensor '{:.200}' is no state of this optimizer", key);
    SavedOptimizerEntry& entry = entries[key.substr(0, dot)];
    entry.slots.resize(slots.size());
    if (part == "step")
      entry.steps = in_context(key, [&] { return data.item<std::int64_t>(); });
    else if (slot == slots.end())
      entry.master = data;
    else
      entry.slots[slot - slots.begin()] = data;
  }
  for (const auto& [name, entry] : entries)
    require(entry.steps > 0, "the tensor '{:.200}.step' is missing or not positive", name);
  // Adam divides by its count of steps, so that is wrong without the averages. Other methods may leave slots empty.
  const bool has_averages = !slots.empty() && slots[0] == "exp_avg";
  for (const auto& [name, entry] : entries)
    require(!has_averages || entry.slots[0], "'{:.200}' has no exp_avg; is this the state of another optimizer?", name);
  return entries;
}

}  // namespace kiln::detail
