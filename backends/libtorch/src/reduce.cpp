#include "narrow.hpp"

namespace kiln {

using namespace detail::libtorch;

Handle LibTorch::run(const op::Reduce& op, Primitive x) {
  // This is a bias's gradient. The kernel widens what it reads.
  std::optional<at::ScalarType> sum_dtype;
  if (op.kind == ReduceKind::sum && is_narrow(x)) {
    x = as_held(std::move(x));
    sum_dtype = at::kFloat;
  }
  return kernel(
      name_of(op),
      [&](const at::Tensor& in) {
        const at::IntArrayRef dims = list_of(op.dims);
        switch (op.kind) {
          case ReduceKind::sum: return in.sum(dims, op.keepdim, sum_dtype);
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

// ATen's topk breaks ties arbitrarily, so it is used to find the k-th value, and then again on keys that have no ties.
Pair LibTorch::run(const op::TopK& op, Primitive x) {
  if (op.k == 0 || 4 * op.k >= meta(x).shape.size(op.dim)) return op.decompose<LibTorch>(std::move(x));
  return kernel(
      op.name,
      [&](const at::Tensor& in) {
        const at::Tensor cut = std::get<0>(in.topk(op.k, op.dim, op.largest)).narrow(op.dim, op.k - 1, 1);
        const at::Tensor ties = in.eq(cut).logical_or_(in.isnan().logical_and(cut.isnan()));
        const at::Tensor better =
            (op.largest ? in.gt(cut).logical_or_(in.isnan()) : in.lt(cut).logical_or_(cut.isnan()))
                .logical_and_(ties.logical_not());
        // The keys rank values that beat the k-th first, then those equal to it, and within each class lower indices
        // first.
        const at::Tensor keys = ties.to(at::kLong)
                                    .add_(better, 2)
                                    .mul_(in.size(op.dim))
                                    .sub_(in.new_ones(in.sizes(), at::kLong).cumsum(op.dim));
        const at::Tensor chosen = std::get<1>(keys.topk(op.k, op.dim));
        const auto [values, order] = in.gather(op.dim, chosen).sort(/*stable=*/true, op.dim, op.largest);
        return std::tuple(values, chosen.gather(op.dim, order));
      },
      x);
}

}  // namespace kiln
