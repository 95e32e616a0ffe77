#include "kiln/ops/op.hpp"

namespace kiln {

void IndexRange::check(std::int64_t index) const {
  if ((index >= 0 && index < limit) || index == ignored) return;
  detail::fail("{}: the {} {} is out of range; expected at least 0 and less than {}", op, noun, index, limit);
}

void IndexRange::check(const TensorData& indices) const {
  for (const std::int64_t index : indices.values<std::int64_t>()) check(index);
}

}  // namespace kiln
