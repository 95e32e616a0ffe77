#include "kiln/ops/op.hpp"

#include <algorithm>

namespace kiln {

void IndexRange::check(std::int64_t index) const {
  if ((index >= 0 && index < limit) || index == ignored) return;
  detail::fail("{}: the {} {} is out of range; expected at least {} and less than {}", op, noun, index,
               from_end ? -limit : 0, limit);
}

void IndexRange::check(const TensorData& indices) const {
  for (const std::int64_t index : indices.values<std::int64_t>()) check(index);
}

std::optional<TensorData> IndexRange::resolve(const TensorData& indices) const {
  const auto counts_from_end = [&](std::int64_t index) { return from_end && index < 0 && index >= -limit; };
  if (!from_end || std::ranges::none_of(indices.values<std::int64_t>(), counts_from_end)) {
    check(indices);
    return std::nullopt;
  }
  TensorData resolved = indices;
  for (std::int64_t& index : resolved.mutable_values<std::int64_t>()) index += counts_from_end(index) ? limit : 0;
  check(resolved);
  return resolved;
}

}  // namespace kiln
