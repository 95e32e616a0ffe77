#include <ATen/ops/cat.h>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

at::Tensor slice_of(const at::Tensor& x, const op::Slice& given) {
  const op::Slice range = given.clipped_to(meta_of(x).shape);
  return x.slice(range.dim, range.start, range.stop, range.step);
}

}  // namespace

Handle LibTorch::run(const op::Reshape& op, Primitive x) {
  return kernel(op.name, [&](const at::Tensor& in) { return in.reshape(list_of(op.shape)); }, x);
}

Handle LibTorch::run(const op::Permute& op, Primitive x) {
  return kernel(op.name, [&](const at::Tensor& in) { return in.permute(list_of(op.dims)); }, x);
}

Handle LibTorch::run(const op::Expand& op, Primitive x) {
  return kernel(op.name, [&](const at::Tensor& in) { return in.expand(list_of(op.shape)); }, x);
}

Handle LibTorch::run(const op::Slice& op, Primitive x) {
  return kernel(op.name, [&](const at::Tensor& in) { return slice_of(in, op); }, x);
}

Handle LibTorch::run(const op::SliceAssign& op, Primitive x, Primitive values) {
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
  return kernel(op.name, [&](const std::vector<at::Tensor>& all) { return at::cat(all, op.dim); }, parts);
}

Handle LibTorch::run(const op::Flip& op, Primitive x) {
  return kernel(op.name, [&](const at::Tensor& in) { return in.flip(op.dim); }, x);
}

}  // namespace kiln
