#include "kiln/tensor/view.hpp"

namespace kiln::detail {
namespace {

SymInt size_to_split(const Shape& shape, std::int64_t dim) {
  return in_context("split", [&] { return shape.sym_size(dim); });
}

}  // namespace

std::vector<op::Slice> split_ranges(const Shape& shape, std::int64_t dim, const std::vector<SymInt>& sizes) {
  const SymInt total = size_to_split(shape, dim);
  std::vector<op::Slice> ranges;
  SymInt start = 0;
  for (const SymInt size : sizes) {
    require(size >= 0 && size <= total - start, "split: a part of {} does not fit in dim {} of {}", size, dim, shape);
    ranges.push_back({dim, start, start + size});
    start += size;
  }
  require(start == total, "split: the sizes add up to {}, but dim {} of {} has {}", start, dim, shape, total);
  return ranges;
}

std::vector<SymInt> split_sizes(const Shape& shape, std::int64_t dim, SymInt size) {
  require(size > 0, "split: the size is {}, but must be positive", size);
  std::vector<SymInt> sizes;
  for (SymInt left = size_to_split(shape, dim); left > 0; left -= size) sizes.push_back(sym_min(size, left));
  return sizes;
}

}  // namespace kiln::detail
