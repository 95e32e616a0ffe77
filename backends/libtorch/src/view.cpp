#include <ATen/ops/cat.h>

#include <algorithm>
#include <numeric>

#include "attached.hpp"
#include "narrow.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

at::Tensor slice_of(const at::Tensor& x, const op::Slice& given) {
  const op::Slice range = given.clipped_to(meta_of(x).shape);
  return x.slice(range.dim, range.start, range.stop, range.step);
}

/// Runs `rearrange` on `x`, and on the host's copy of it.
template <class Rearrange>
Handle view_kernel(std::string_view op, const Rearrange& rearrange, Handle& x) {
  const auto work = [&](const at::Tensor& in) {
    at::Tensor out = rearrange(in);
    const auto* copy = attached<HostCopy>(in);
    if (copy != nullptr && !out.is_same(in)) attach(out, HostCopy{rearrange(copy->values)});
    return out;
  };
  const Width width = Access::width(x);
  x = as_held(std::move(x));
  return Access::with_width(kernel(op, work, x), width);
}

/// `at::cat`, laid out as the first part is. Heads that were split from one matrix so become one matrix again.
at::Tensor joined(std::vector<at::Tensor> parts, std::int64_t dim) {
  const at::Tensor first = parts[0];
  if (first.is_contiguous() || !first.is_non_overlapping_and_dense() || first.size(dim) == 1)
    return at::cat(parts, dim);
  std::vector<std::int64_t> order(first.dim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return first.stride(axis); });
  const Dims places = op::Permute{Dims(order)}.inverse().dims;
  for (at::Tensor& part : parts) part = part.permute(order);
  return at::cat(parts, places[meta_of(first).shape.axis(dim)]).permute(list_of(places));
}

}  // namespace

Handle LibTorch::run(const op::Reshape& op, Primitive x) {
  return view_kernel(op.name, [&](const at::Tensor& in) { return in.reshape(list_of(op.shape)); }, x);
}

Handle LibTorch::run(const op::Permute& op, Primitive x) {
  return view_kernel(op.name, [&](const at::Tensor& in) { return in.permute(list_of(op.dims)); }, x);
}

Handle LibTorch::run(const op::Expand& op, Primitive x) {
  return view_kernel(op.name, [&](const at::Tensor& in) { return in.expand(list_of(op.shape)); }, x);
}

Handle LibTorch::run(const op::Slice& op, Primitive x) {
  return view_kernel(op.name, [&](const at::Tensor& in) { return slice_of(in, op); }, x);
}

Handle LibTorch::run(const op::SliceAssign& op, Primitive x, Primitive values) {
  values = as_held(std::move(values));  // the copy widens them
  return kernel(
      op.name,
      [&](at::Tensor in, const at::Tensor& part) {
        at::Tensor out = writable(std::move(in));
        slice_of(out, op.options).copy_(part);
        return out;
      },
      x, values);
}

Handle LibTorch::run(const op::Concat& op, std::vector<Primitive> parts) {
  const auto join = [&](std::vector<at::Tensor> all) { return joined(std::move(all), op.dim); };
  if (!std::ranges::all_of(parts, is_narrow)) return kernel(op.name, join, parts);
  const Width width = std::ranges::max(detail::map_operand(Access::width, parts));
  parts = detail::map_operand(as_held, std::move(parts));
  return Access::with_width(kernel(op.name, join, parts), width);
}

Handle LibTorch::run(const op::Flip& op, Primitive x) {
  return view_kernel(op.name, [&](const at::Tensor& in) { return in.flip(op.dim); }, x);
}

}  // namespace kiln
