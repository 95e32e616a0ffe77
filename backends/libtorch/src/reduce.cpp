#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

Handle LibTorch::run(const op::Reduce& op, Primitive x) {
  return kernel(
      name_of(op),
      [&](const at::Tensor& in) {
        const at::IntArrayRef dims = list_of(op.dims);
        switch (op.kind) {
          case ReduceKind::sum: return in.sum(dims, op.keepdim);
          case ReduceKind::mean: return in.mean(dims, op.keepdim);
          case ReduceKind::max: return in.amax(dims, op.keepdim);
          case ReduceKind::min: break;
        }
        return in.amin(dims, op.keepdim);
      },
      x);
}

Handle LibTorch::run(const op::ArgReduce& op, Primitive x) {
  return kernel(
      name_of(op),
      [&](const at::Tensor& in) {
        return op.kind == ArgKind::argmax ? in.argmax(op.dim, op.keepdim) : in.argmin(op.dim, op.keepdim);
      },
      x);
}

Handle LibTorch::run(const op::Cumsum& op, Primitive x) {
  if (has_16_bits(x)) return in_f32(op, x);
  return kernel(op.name, [&](const at::Tensor& in) { return in.cumsum(op.dim); }, x);
}

Pair LibTorch::run(const op::Sort& op, Primitive x) {
  return kernel(op.name, [&](const at::Tensor& in) { return in.sort(/*stable=*/true, op.dim, op.descending); }, x);
}

}  // namespace kiln
