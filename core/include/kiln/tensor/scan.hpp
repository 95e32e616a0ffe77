#pragma once

#include "kiln/tensor/checked.hpp"

namespace kiln::detail {

/// Entry i of the result combines entries 0 to i along `dim`. `combine(earlier, later)` must be associative, and takes
/// and gives one value for each of the `parts`. It is called about log2(size) times.
template <class B, class Combine>
std::vector<Value<B>> inclusive_scan(std::vector<Value<B>> parts, std::int64_t dim, const Combine& combine) {
  const std::int64_t size = parts.at(0).size(dim);
  const auto slices = [&](std::int64_t start, std::int64_t stop) {
    return map_operand([&](const Value<B>& part) { return part.slice(dim, start, stop); }, parts);
  };
  for (std::int64_t gap = 1; gap < size; gap *= 2) {
    const std::vector<Value<B>> combined = combine(slices(0, size - gap), slices(gap, size));
    require(combined.size() == parts.size(), "a scan of {} tensors gives {}", parts.size(), combined.size());
    for (std::size_t i = 0; i < parts.size(); ++i)
      parts[i] = Value<B>::concat({parts[i].slice(dim, 0, gap), combined[i]}, dim);
  }
  return parts;
}

}  // namespace kiln::detail
