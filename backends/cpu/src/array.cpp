#include "array.hpp"

#include <atomic>

namespace kiln::detail::cpu {
namespace {

/// Notes the layout that a kernel asks of `x`. If the last one asked for another, its packed copy is dropped.
bool asks_again(const Array& x, std::vector<Index> key, Index bytes) {
  if (x.storage->outside_users > 0) return false;
  key.insert(key.end(), {reinterpret_cast<std::intptr_t>(x.data), bytes});
  key.insert(key.end(), x.shape().begin(), x.shape().end());
  key.insert(key.end(), x.strides.begin(), x.strides.end());
  if (x.storage->packed_key == key) return true;
  x.storage->packed_key = std::move(key);
  x.storage->packed.reset();
  return false;
}

struct OptionalCopy {
  explicit OptionalCopy(Index size) : memory(size), bytes(size) { total += bytes; }
  OptionalCopy(const OptionalCopy&) = delete;
  OptionalCopy& operator=(const OptionalCopy&) = delete;
  ~OptionalCopy() { total -= bytes; }

  static inline std::atomic<Index> total = 0;
  Buffer<std::byte> memory;
  Index bytes;
};

}  // namespace

Array Array::allocate(const TensorMeta& meta, const Dims& strides) {
  auto storage = std::make_shared<Storage>(static_cast<Index>(meta.byte_count()));
  return {meta, strides, storage->memory.get(), std::move(storage)};
}

bool Array::has_strides_of(const Dims& other) const {
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    if (shape()[axis] > 1 && strides[axis] != other[axis]) return false;
  }
  return true;
}

bool Array::is_dense() const {
  if (rank() <= 1) return numel() <= 1 || strides[0] == 1;
  return has_strides_of(dense_strides(shape(), memory_order(*this)));
}

Array Array::view(const Shape& shape, const Dims& new_strides, Index offset) const {
  const Index bytes = shape.numel() == 0 ? 0 : offset * static_cast<Index>(size_of(dtype()));
  return {meta.with(shape), new_strides, data + bytes, storage};
}

Array Array::permuted(const Dims& order) const {
  Dims sizes;
  Dims steps;
  for (const Index dim : order) {
    sizes.push_back(shape().size(dim));
    steps.push_back(strides[shape().axis(dim)]);
  }
  return view(sizes, steps);
}

Array Array::sliced(const op::Slice& range) const {
  const op::Slice clipped = range.clipped_to(shape());
  const std::size_t axis = shape().axis(range.dim);
  Dims steps = strides;
  steps[axis] *= clipped.step;
  return view(range.infer(meta).shape, steps, clipped.start * strides[axis]);
}

Array Array::flipped(Index dim) const {
  const std::size_t axis = shape().axis(dim);
  Dims steps = strides;
  steps[axis] = -steps[axis];
  return view(shape(), steps, (shape()[axis] - 1) * strides[axis]);
}

Array Array::expanded(const Shape& to) const {
  Dims steps = Dims::filled(to.rank() - rank(), 0);
  for (std::size_t axis = 0; axis < rank(); ++axis)
    steps.push_back(shape()[axis] == to[steps.size()] ? strides[axis] : 0);
  return view(to, steps);
}

std::shared_ptr<const Buffer<std::byte>> Array::packed(std::vector<Index> key, Index bytes,
                                                       Callback<std::byte*> pack) const {
  const std::scoped_lock lock(storage->packed_mutex);
  const bool is_reused = asks_again(*this, std::move(key), bytes);
  if (storage->packed != nullptr) return storage->packed;
  auto fresh = std::make_shared<const Buffer<std::byte>>(bytes);
  pack(fresh->get());
  if (is_reused || storage->is_read_only) storage->packed = fresh;
  return fresh;
}

std::shared_ptr<const Buffer<std::byte>> Array::packed_if_reused(std::vector<Index> key, Index bytes, Index most_bytes,
                                                                 Callback<std::byte*> pack) const {
  const std::scoped_lock lock(storage->packed_mutex);
  if (asks_again(*this, std::move(key), bytes) && storage->packed == nullptr &&
      OptionalCopy::total + bytes <= most_bytes) {
    const auto fresh = std::make_shared<const OptionalCopy>(bytes);
    pack(fresh->memory.get());
    storage->packed = {fresh, &fresh->memory};
  }
  return storage->packed;
}

bool claim_for_writing(const Array& x) {
  if (x.storage.use_count() != 1 || x.storage->outside_users > 0 || x.storage->is_read_only || !x.is_dense())
    return false;
  std::atomic_thread_fence(std::memory_order_acquire);  // orders our writes after earlier owners' reads
  x.storage->packed.reset();
  x.storage->packed_key.clear();
  return true;
}

Dims memory_order(const Array& x) {
  // A broadcast axis says nothing about the layout, so it keeps its position.
  const auto matters = [&](Index axis) { return x.shape()[axis] > 1 && x.strides[axis] != 0; };
  const auto step = [&](Index axis) { return std::abs(x.strides[axis]); };
  Dims order = Dims::range(0, x.rank());
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (std::size_t k = i + 1; k < order.size() && matters(order[i]); ++k) {
      if (matters(order[k]) && step(order[k]) > step(order[i])) std::swap(order[i], order[k]);
    }
  }
  return order;
}

Dims dense_strides(const Shape& shape, const Dims& order) {
  Dims strides = order;
  Index stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    const auto axis = static_cast<std::size_t>(order[i]);
    strides[axis] = stride;
    stride *= std::max<Index>(shape[axis], 1);
  }
  return strides;
}

Dims channels_last_strides(const Shape& shape) {
  return dense_strides(shape, Dims{0} + Dims::range(2, shape.rank()) + Dims{1});
}

Array with_strides(Array x, const Dims& strides) {
  if (x.has_strides_of(strides)) {
    x.strides = strides;
    return x;
  }
  Array result = Array::allocate(x.meta, strides);
  copy(x, result);
  return result;
}

Array contiguous(Array x) {
  const Dims strides = x.shape().strides();
  return with_strides(std::move(x), strides);
}

Array channels_last(Array x) {
  const Dims strides = channels_last_strides(x.shape());
  return with_strides(std::move(x), strides);
}

Array with_contiguous_rows(Array x) { return x.strides[x.rank() - 1] == 1 ? std::move(x) : contiguous(std::move(x)); }

Array writable(Array x) {
  if (claim_for_writing(x)) return x;
  Array result = Array::allocate(x.meta, dense_strides(x.shape(), memory_order(x)));
  copy(x, result);
  return result;
}

Array widened(Array x) {
  const DType dtype = accumulator_of(x.dtype());
  return converted(std::move(x), dtype);
}

}  // namespace kiln::detail::cpu
