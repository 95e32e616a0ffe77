#include "int8.hpp"

namespace kiln {

using namespace detail::cpu;

std::optional<Dims> detail::cpu::strides_for_reshape(const Array& x, const Shape& shape) {
  if (x.numel() == 0) return shape.strides();
  Dims strides = shape.dims();
  std::size_t next_source = x.rank();
  Index run = 1;  // the elements left in a stretch of the source that has one stride
  Index stride = 1;
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      const Index size = x.shape()[--next_source];
      if (size == 1) continue;
      if (run == 1)
        stride = x.strides[next_source];
      else if (x.strides[next_source] != stride * run)
        return std::nullopt;
      run *= size;
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return strides;
}

Array detail::cpu::reshaped(const Array& x, const Shape& shape) {
  const std::optional<Dims> strides = strides_for_reshape(x, shape);
  return strides ? x.view(shape, *strides) : contiguous(x).view(shape, shape.strides());
}

Handle Cpu::run(const op::Reshape& op, Primitive x) {
  const Shape shape = op.infer(meta(x)).shape;
  return wrap_view(reshaped(take(std::move(x)), shape));
}

Handle Cpu::run(const op::Permute& op, Primitive x) {
  if (std::optional<Handle> view = permuted_quantized(op, x)) return *view;
  return wrap_view(take(std::move(x)).permuted(op.dims));
}

Handle Cpu::run(const op::Expand& op, Primitive x) {
  const Array in = take(std::move(x));
  return wrap_view(in.expanded(op.infer(in.meta).shape));
}

Handle Cpu::run(const op::Slice& op, Primitive x) {
  if (std::optional<Handle> view = sliced_quantized(op, x)) return *view;
  return wrap_view(take(std::move(x)).sliced(op));
}

Handle Cpu::run(const op::SliceAssign& op, Primitive x, Primitive values) {
  const Array part = take(std::move(values));  // first, since a deferred one may still refer to `x`
  Array out = writable(take(std::move(x)));
  copy(part, out.sliced(op.options));
  return wrap(std::move(out));
}

Handle Cpu::run(const op::Concat& op, std::vector<Primitive> parts) {
  std::vector<TensorMeta> metas;
  std::ranges::transform(parts, std::back_inserter(metas), meta);
  const TensorMeta whole = op.infer(metas);
  if (std::optional<Handle> matrix = concatenated_quantized(op, whole, parts)) return *matrix;
  Array out = Array::allocate(whole, dense_strides(whole.shape, memory_order(take(parts[0]))));
  Index start = 0;
  for (Primitive& part : parts) {
    const Array in = take(std::move(part));
    copy(in, out.sliced({op.dim, start, start + in.shape().size(op.dim)}));
    start += in.shape().size(op.dim);
  }
  return wrap(std::move(out));
}

Handle Cpu::run(const op::Flip& op, Primitive x) { return wrap(take(std::move(x)).flipped(op.dim)); }

}  // namespace kiln
