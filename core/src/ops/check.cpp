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
  if (b.rank() == 0 || a.is_identical(b)) return a;
  const Dims& shorter = (a.rank() < b.rank() ? a : b).dims();
  Dims sizes = (a.rank() < b.rank() ? b : a).dims();
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    const std::size_t axis = sizes.size() - shorter.size() + i;
    const SymInt size = sizes.sym(axis);
    const SymInt other = shorter.sym(i);
    (*this)(size.example() == other.example() || size.example() == 1 || other.example() == 1,
            "the shapes {} and {} do not broadcast: {} meets {}", a, b, size, other);
    if (size.is_open() || other.is_open())
      sizes.set(axis, combine_sizes(SizeOp::broadcast, size, other));
    else if (size == 1)
      sizes.set(axis, other);
  }
  return shape(sizes);
}

}  // namespace kiln::detail
