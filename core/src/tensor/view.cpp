#include "kiln/tensor/view.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

std::int64_t size_to_split(const Shape& shape, std::int64_t dim) {
  return in_context("split", [&] { return shape.size(dim); });
}

}  // namespace

std::vector<op::Slice> split_ranges(const Shape& shape, std::int64_t dim, const std::vector<std::int64_t>& sizes) {
  const std::int64_t total = size_to_split(shape, dim);
  std::vector<op::Slice> ranges;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    require(size >= 0 && size <= total - start, "split: a part of {} does not fit in dim {} of {}", size, dim, shape);
    ranges.push_back({dim, start, start + size});
    start += size;
  }
  require(start == total, "split: the sizes add up to {}, but dim {} of {} has {}", start, dim, shape, total);
  return ranges;
}

std::vector<std::int64_t> split_sizes(const Shape& shape, std::int64_t dim, std::int64_t size) {
  require(size > 0, "split: the size is {}, but must be positive", size);
  std::vector<std::int64_t> sizes;
  for (std::int64_t left = size_to_split(shape, dim); left > 0; left -= size) sizes.push_back(std::min(size, left));
  return sizes;
}

}  // namespace kiln::detail
