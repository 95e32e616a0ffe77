#include <cstring>

#include "deferred.hpp"
#include "int8.hpp"
#include "runs.hpp"
#include "strided.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

/// A view of `x` with the shape of the indices and stride 0 along `axis`, where the index supplies the offset.
Array broadcast_along(const Array& x, std::size_t axis, const Shape& indices) {
  Dims strides = x.strides;
  strides[axis] = 0;
  return x.view(indices, strides);
}

/// The cost of one looked-up element, relative to a simple elementwise operation.
constexpr Index lookup_work = 4;

}  // namespace

void detail::cpu::gather_into(const Array& out, const Array& in, std::size_t axis, const Array& index, Index work) {
  const Array base = broadcast_along(in, axis, index.shape());
  const Loops loops{&out, &index, &base};
  const Offsets steps = loops.inner_strides();
  with_bits(in.dtype(), [&]<class T>(T) {
    loops.for_each_run(INT64_MAX, work, [&](const Offsets& at, Index count) {
      for (Index i = 0; i < count; ++i) {
        out.as<T>()[at[0] + i] =
            in.as<T>()[at[2] + i * steps[2] + index.as<Index>()[at[1] + i * steps[1]] * in.strides[axis]];
      }
    });
  });
}

void detail::cpu::scatter_add_into(const Array& out, std::size_t axis, const Array& index, const Array& parts,
                                   Index work) {
  const Index length = index.shape()[axis];
  // Each line along the axis goes to one thread, so additions to the same element happen in a fixed order.
  const Shape lines = index.shape().with(axis, std::min<Index>(length, 1));
  const std::array starts{parts.view(lines, parts.strides), index.view(lines, index.strides),
                          out.view(lines, out.strides)};
  const Loops loops{starts.data(), &starts[1], &starts[2]};
  const Offsets steps = loops.inner_strides();
  const bool goes_across = std::abs(steps[0]) < std::abs(parts.strides[axis]);
  with_wide(out.dtype(), [&]<class T>(T) {
    loops.for_each_run(goes_across ? 1024 : 1, work * length, [&](const Offsets& at, Index count) {
      for (Index k = 0; k < length; ++k) {
        for (Index i = 0; i < count; ++i) {
          const Index target = index.as<Index>()[at[1] + i * steps[1] + k * index.strides[axis]];
          out.as<T>()[at[2] + i * steps[2] + target * out.strides[axis]] +=
              parts.as<T>()[at[0] + i * steps[0] + k * parts.strides[axis]];
        }
      }
    });
  });
}

Handle Cpu::run(const op::Gather& op, Primitive x, Primitive indices) {
  const Array in = take(std::move(x));
  const Array index = take(std::move(indices));
  Array out = Array::allocate(in.meta.with(index.shape()));
  gather_into(out, in, in.shape().axis(op.dim), index, lookup_work);
  return wrap(std::move(out));
}

Handle Cpu::run(const op::ScatterAdd& op, Primitive x, Primitive indices, Primitive values) {
  const DType dtype = meta(x).dtype;
  const Array out = writable(widened(take(std::move(x))));
  const Array index = take(std::move(indices));
  scatter_add_into(out, out.shape().axis(op.dim), index, widened(take(std::move(values))), lookup_work);
  return wrap(converted(out, dtype));
}

Handle Cpu::run(const op::IndexSelect& op, Primitive x, Primitive indices) {
  const TensorMeta result = op.infer(meta(x), meta(indices));
  const Shape whole = meta(x).shape;
  const std::size_t axis = whole.axis(op.dim);
  const Index slice_size = whole.from(axis + 1).numel();
  if (const auto table = axis == 0 ? quantized_matrix_along(1, x) : nullptr) {
    const Array index = contiguous(take(std::move(indices)));
    Array out = Array::allocate(result);
    parallel_for(index.numel(), slice_size, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i) table->read_row(index.as<Index>()[i], out.as<float>() + i * slice_size);
    });
    return wrap(std::move(out));
  }
  // Copying whole slices is faster only if they are long and `x` is already contiguous.
  if (slice_size < 8 || !take(x).has_strides_of(whole.strides()))
    return op.decompose<Cpu>(std::move(x), std::move(indices));
  const Array in = take(std::move(x));
  const Array index = contiguous(take(std::move(indices)));
  Array out = Array::allocate(result);
  const Index bytes = slice_size * static_cast<Index>(size_of(result.dtype));
  parallel_for(out.numel() / slice_size, slice_size, [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) {
      std::copy_n(in.data + (i / index.numel() * whole[axis] + index.as<Index>()[i % index.numel()]) * bytes, bytes,
                  out.data + i * bytes);
    }
  });
  return wrap(std::move(out));
}

Handle Cpu::run(const op::IndexAdd& op, Primitive x, Primitive indices, Primitive values) {
  const Shape whole = meta(x).shape;
  const std::size_t axis = whole.axis(op.dim);
  const Index slice_size = whole.from(axis + 1).numel();
  if (slice_size < 8 || meta(x).dtype != DType::f32 || whole.numel() == 0)
    return op.decompose<Cpu>(std::move(x), std::move(indices), std::move(values));
  const Array parts = contiguous(take(std::move(values)));
  const Array index = contiguous(take(std::move(indices)));
  Array out = writable(contiguous(take(std::move(x))));
  const Index slices = parts.numel() / slice_size;
  // Each thread owns a range of the result's slices, so additions to the same element happen in a fixed order.
  const Index targets = whole.numel() / slice_size;
  split(targets, std::min(targets, parts_for(slices, slice_size)), [&](Index, Index first, Index last) {
    for (Index i = 0; i < slices; ++i) {
      const Index target = i / index.numel() * whole[axis] + index.as<Index>()[i % index.numel()];
      if (target < first || target >= last) continue;
      float* sums = out.as<float>() + target * slice_size;
      simd().binary(BinaryKind::add, slice_size, sums, parts.as<float>() + i * slice_size, sums);
    }
  });
  return wrap(std::move(out));
}

}  // namespace kiln
