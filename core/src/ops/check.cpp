#include "check.hpp"

#include <algorithm>

namespace kiln::detail {

void Check::refuse(std::string_view reason) const {
  if (axes_ == 0) fail("{}: {}", op_, reason);
  const std::size_t split = std::min({op_.find("_with_"), op_.find("_backward"), op_.size()});
  fail("{}{}d{}: {}", op_.substr(0, split), axes_, op_.substr(split), reason);
}

std::size_t Check::axis(const Shape& shape, std::int64_t dim) const {
  try {
    return shape.axis(dim);
  } catch (const Error& error) {
    refuse(error.what());
  }
}

Shape Check::shape(const Dims& sizes) const {
  try {
    return sizes;
  } catch (const Error& error) {
    refuse(error.what());
  }
}

Shape Check::broadcast(const Shape& a, const Shape& b) const {
  if (b.rank() == 0 || a == b) return a;
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Dims sizes = (a.rank() < b.rank() ? b : a).dims();
  for (std::size_t axis = 0; axis < shorter.rank(); ++axis) {
    std::int64_t& size = sizes[sizes.size() - shorter.rank() + axis];
    (*this)(size == shorter[axis] || size == 1 || shorter[axis] == 1,
            "the shapes {} and {} do not broadcast: {} meets {}", a, b, size, shorter[axis]);
    if (size == 1) size = shorter[axis];
  }
  return shape(sizes);
}

}  // namespace kiln::detail
