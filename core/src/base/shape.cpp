#include "kiln/base/shape.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln {

Dims Dims::filled(std::size_t count, std::int64_t value) {
  Dims dims;
  while (dims.size() < count) dims.push_back(value);
  return dims;
}

Dims Dims::range(std::size_t first, std::size_t last) {
  Dims dims;
  for (std::size_t i = first; i < last; ++i) dims.push_back(static_cast<std::int64_t>(i));
  return dims;
}

Shape::Shape(const Dims& sizes) : sizes_(sizes) {
  // Sizes of 0 count as 1 here, since an empty tensor's strides must not overflow either.
  std::int64_t extent = 1;
  for (const std::int64_t size : std::span(sizes.values_).first(sizes.size())) {
    detail::require(size >= 0, "the shape {} has a negative size", sizes);
    const bool overflows = __builtin_mul_overflow(extent, std::max<std::int64_t>(size, 1), &extent);
    detail::require(!overflows && extent <= detail::most_elements, "the shape {} has too many elements", sizes);
    numel_ *= size;
  }
}

std::size_t Shape::axis(std::int64_t dim) const {
  const auto count = static_cast<std::int64_t>(rank());
  detail::require(dim >= -count && dim < count, "dim {} is not an axis of {}", dim, *this);
  return static_cast<std::size_t>(dim < 0 ? dim + count : dim);
}

SymInt Shape::open_numel() const {
  SymInt count = 1;
  for (std::size_t axis = 0; axis < rank(); ++axis) count *= sizes_.sym(axis);
  return count;
}

Shape Shape::before(std::size_t axis) const {
  detail::require(axis <= rank(), "{} cannot be cut at axis {}", *this, axis);
  Dims sizes;
  while (sizes.size() < axis) sizes.push_back(sizes_.sym(sizes.size()));
  return sizes;
}

Shape Shape::from(std::size_t axis) const {
  detail::require(axis <= rank(), "{} cannot be cut at axis {}", *this, axis);
  Dims sizes;
  for (; axis < rank(); ++axis) sizes.push_back(sizes_.sym(axis));
  return sizes;
}

Shape Shape::with(std::size_t axis, SymInt size) const {
  detail::require(axis < rank(), "{} has no axis {}", *this, axis);
  Dims sizes = sizes_;
  sizes.set(axis, size);
  return sizes;
}

Dims Shape::strides() const {
  Dims strides = dims();
  std::int64_t stride = 1;
  for (std::size_t axis = rank(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(sizes_[axis], 1);
  }
  return strides;
}

std::string to_string(const Dims& dims) {
  const Dims plain = dims.example();
  return fmt::format("[{}]", fmt::join(plain.begin(), plain.end(), ", "));
}
std::string to_string(const Shape& shape) { return to_string(shape.dims()); }

}  // namespace kiln
