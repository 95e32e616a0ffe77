#include "deferred.hpp"
#include "simd/kernels.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

/// One element's cost, relative to a simple elementwise operation.
constexpr Index softmax_work = 8;

/// Whether `x` is f32 and dense, with stride 1 along `dim`.
bool is_contiguous_along(const Array& x, Index dim) {
  return x.dtype() == DType::f32 && x.numel() > 0 && x.rank() > 0 && x.strides[x.shape().axis(dim)] == 1 &&
         x.is_dense();
}

template <class Line>
Handle map_lines(const Array& x, Index dim, const Line& line) {
  const Index length = x.shape().size(dim);
  Array out = Array::allocate(x.meta, x.strides);
  parallel_for(x.numel() / length, length * softmax_work, [&](Index first, Index last) {
    for (Index start = first * length; start < last * length; start += length)
      line(start, length, out.as<float>() + start);
  });
  return wrap(std::move(out));
}

}  // namespace

Handle Cpu::run(const op::Softmax& op, Primitive x) {
  const Array in = take(std::move(x));
  if (!is_contiguous_along(in, op.dim)) return op.decompose<Cpu>(wrap(in));
  return map_lines(in, op.dim, [&](Index start, Index length, float* y) {
    simd().softmax(op.kind == SoftmaxKind::log_softmax, length, in.as<float>() + start, y);
  });
}

Handle Cpu::run(const op::SoftmaxBackward& op, Primitive y, Primitive grad) {
  const Array out = take(std::move(y));
  if (!is_contiguous_along(out, op.options.dim)) return op.decompose<Cpu>(wrap(out), std::move(grad));
  const Array dy = with_strides(take(std::move(grad)), out.strides);
  return map_lines(out, op.options.dim, [&](Index start, Index length, float* dx) {
    simd().softmax_backward(op.options.kind == SoftmaxKind::log_softmax, length, out.as<float>() + start,
                            dy.as<float>() + start, dx);
  });
}

}  // namespace kiln
