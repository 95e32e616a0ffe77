#include "kiln/ops/reduce.hpp"

#include <bitset>

#include "check.hpp"

namespace kiln {
namespace {

using detail::Check;

std::bitset<max_rank> reduced_axes(const Check& check, const Shape& shape, const Dims& dims) {
  std::bitset<max_rank> reduced;
  if (dims.empty()) return reduced.set();
  for (const std::int64_t dim : dims) {
    const std::size_t axis = check.axis(shape, dim);
    check(!reduced[axis], "the dims {} name axis {} of {} twice", dims, axis, shape);
    reduced.set(axis);
  }
  return reduced;
}

Shape after_reduction(const Check& check, const Shape& shape, const Dims& dims, bool keepdim) {
  const std::bitset<max_rank> reduced = reduced_axes(check, shape, dims);
  Dims sizes;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (!reduced[axis])
      sizes.push_back(shape.dims().sym(axis));
    else if (keepdim)
      sizes.push_back(1);
  }
  return sizes;
}

DType dtype_of_sum(DType dtype) { return is_float(dtype) ? dtype : DType::i64; }

}  // namespace

Shape detail::reduced_shape(const Shape& shape, const Dims& dims) {
  return after_reduction(Check("reduce"), shape, dims, true);
}

SymInt detail::reduced_count(const Shape& shape, const Dims& dims) {
  if (dims.empty()) return shape.sym_numel();
  SymInt count = 1;
  for (const std::int64_t dim : dims) count *= shape.sym_size(dim);
  return count;
}

namespace op {

TensorMeta Reduce::infer(const TensorMeta& x) const {
  const Check check(to_string(kind));
  const Shape shape = after_reduction(check, x.shape, dims, keepdim);
  if (kind == ReduceKind::sum) return {shape, dtype_of_sum(x.dtype), x.device};
  if (kind == ReduceKind::mean)
    check.is_float("input", x);
  else
    check(detail::reduced_count(x.shape.example(), dims) > 0, "the input {} has no element to choose from", x.shape);
  return x.with(shape);
}

TensorMeta ArgReduce::infer(const TensorMeta& x) const {
  const Check check(to_string(kind));
  check.is_numeric("input", x);
  check(x.shape.example()[check.axis(x.shape, dim)] > 0, "the input {} has no element along dim {}", x.shape, dim);
  return {after_reduction(check, x.shape, {dim}, keepdim), DType::i64, x.device};
}

TensorMeta Variance::infer(const TensorMeta& x) const {
  const Check check(name);
  check.is_float("input", x);
  check(correction >= 0, "the correction {} is negative", correction);
  return x.with(after_reduction(check, x.shape, dims, keepdim));
}

TensorMeta LogSumExp::infer(const TensorMeta& x) const {
  const Check check(name);
  check.is_float("input", x);
  return x.with(after_reduction(check, x.shape, dims, keepdim));
}

TensorMeta Cumsum::infer(const TensorMeta& x) const {
  Check(name).axis(x.shape, dim);
  return x.with(dtype_of_sum(x.dtype));
}

std::array<TensorMeta, 2> Sort::infer(const TensorMeta& x) const {
  const Check check(name);
  check.is_numeric("input", x);
  check.axis(x.shape, dim);
  return {x, x.with(DType::i64)};
}

std::array<TensorMeta, 2> TopK::infer(const TensorMeta& x) const {
  const Check check(name);
  check.is_numeric("input", x);
  const std::size_t axis = check.axis(x.shape, dim);
  const std::int64_t size = x.shape.example()[axis];
  check(k.example() >= 0 && k.example() <= size, "k is {}, but dim {} of {} has {} entries", k, dim, x.shape, size);
  const TensorMeta values = x.with(x.shape.with(axis, k));
  return {values, values.with(DType::i64)};
}

TensorMeta Prod::infer(const TensorMeta& x) const {
  const Check check(name);
  check.is_numeric("input", x);
  return {after_reduction(check, x.shape, dims, keepdim), dtype_of_sum(x.dtype), x.device};
}

}  // namespace op
}  // namespace kiln
