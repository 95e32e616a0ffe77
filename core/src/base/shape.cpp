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
  constexpr std::int64_t most_elements = std::int64_t{1} << 59;
  // Sizes of 0 count as 1 here, since an empty tensor's strides must not overflow either.
  std::int64_t extent = 1;
  for (const std::int64_t size : sizes) {
    detail::require(size >= 0, "the shape {} has a negative size", sizes);
    const bool overflows = __builtin_mul_overflow(extent, std::max<std::int64_t>(size, 1), &extent);
    detail::require(!overflows && extent <= most_elements, "the shape {} has too many elements", sizes);
    numel_ *= size;
  }
}

std::size_t Shape::axis(std::int64_t dim) const {
  const auto count = static_cast<std::int64_t>(rank());
  detail::require(dim >= -count && dim < count, "dim {} is not an axis of {}", dim, *this);
  return static_cast<std::size_t>(dim < 0 ? dim + count : dim);
}

Shape Shape::before(std::size_t axis) const {
  detail::require(axis <= rank(), "{} cannot be cut at axis {}", *this, axis);
  const std::uint64_t kept = axis < max_rank ? (std::uint64_t{1} << (8 * axis)) - 1 : UINT64_MAX;
  return detail::OpenSizes::marked(Dims(std::span(sizes_.begin(), axis)), marks_ & kept);
}

Shape Shape::from(std::size_t axis) const {
  detail::require(axis <= rank(), "{} cannot be cut at axis {}", *this, axis);
  return detail::OpenSizes::marked(Dims(std::span(sizes_.begin() + axis, sizes_.end())),
                                   axis < max_rank ? marks_ >> (8 * axis) : 0);
}

Shape Shape::with(std::size_t axis, std::int64_t size) const {
  detail::require(axis < rank(), "{} has no axis {}", *this, axis);
  Dims sizes = sizes_;
  sizes[axis] = size;
  return detail::OpenSizes::marked(sizes, marks_ & ~mark_of(axis));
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

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims.begin(), dims.end(), ", ")); }
std::string to_string(const Shape& shape) { return to_string(detail::OpenSizes::unmarked(shape).dims()); }

std::uint8_t& detail::OpenSizes::read_on_this_thread() {
  thread_local std::uint8_t read = 0;
  return read;
}

void detail::note_open_sizes_read(std::uint64_t marks) {
  for (; marks != 0; marks >>= 8U) OpenSizes::read_on_this_thread() |= static_cast<std::uint8_t>(marks);
}

}  // namespace kiln
