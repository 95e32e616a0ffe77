#pragma once

#include <mutex>

#include "kiln/base/buffer_pool.hpp"
#include "parallel.hpp"

namespace kiln::detail::cpu {

/// Uninitialised memory from the pool.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index count)
      : block_(static_cast<T*>(buffer_pool::allocate(static_cast<std::size_t>(count) * sizeof(T)))) {}
  T* get() const { return block_.get(); }

 private:
  struct Release {
    void operator()(T* block) const { buffer_pool::release(block); }
  };
  std::unique_ptr<T, Release> block_;
};

/// Which kernel packed a weight. It is the first entry of the packed copy's cache key.
enum class Packing : std::uint8_t { direct, winograd, product, bytes };

/// For the packed copies of linear layers. It is enough for a small model, where packing is a large share of a product.
inline constexpr Index most_packed_bytes = 64 << 20;

struct Storage {
  explicit Storage(Index size) : memory(size), bytes(size) {}

  Buffer<std::byte> memory;
  Index bytes;
  /// While code outside Kiln sees the elements, it may change them between ops. So nothing is kept or put off that
  /// depends on them, and they are never written to.
  std::atomic<int> outside_users = 0;
  /// Of borrowed elements, which are not in `memory`.
  std::shared_ptr<const void> outside_owner;
  /// Whether the elements are those of sealed `TensorData`, which nobody changes.
  bool is_read_only = false;
  /// Caches the weight in the layout that a kernel last asked for. Writing to the storage drops it.
  std::mutex packed_mutex;
  std::vector<Index> packed_key;
  std::shared_ptr<const Buffer<std::byte>> packed;
};

/// A strided view of storage. Strides count elements, and may be 0 or negative.
struct Array {
  TensorMeta meta;
  Dims strides;
  std::byte* data = nullptr;
  std::shared_ptr<Storage> storage;

  /// `strides` must be dense.
  static Array allocate(const TensorMeta& meta, const Dims& strides);
  static Array allocate(const TensorMeta& meta) { return allocate(meta, meta.shape.strides()); }

  const Shape& shape() const { return meta.shape; }
  std::size_t rank() const { return meta.shape.rank(); }
  Index numel() const { return meta.shape.numel(); }
  DType dtype() const { return meta.dtype; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }

  /// Whether the strides equal `other`, ignoring axes of size 1.
  bool has_strides_of(const Dims& other) const;
  /// Whether the elements fill a block of memory, in any order of axes.
  bool is_dense() const;

  Array view(const Shape& shape, const Dims& new_strides, Index offset = 0) const;
  Array permuted(const Dims& order) const;
  Array sliced(const op::Slice& range) const;
  Array flipped(Index dim) const;
  /// Broadcast to `shape`.
  Array expanded(const Shape& shape) const;

  /// The result of `pack`, whose layout `key` identifies. The storage keeps it from the second use on, since in
  /// training a write follows the first, or at once if it is read-only.
  std::shared_ptr<const Buffer<std::byte>> packed(std::vector<Index> key, Index bytes, Callback<std::byte*> pack) const;
  /// For a kernel that can do without: null on the first use, and when such copies would take more than `most_bytes`
  /// in the whole process, so that a large model does not take twice its size.
  std::shared_ptr<const Buffer<std::byte>> packed_if_reused(std::vector<Index> key, Index bytes, Index most_bytes,
                                                            Callback<std::byte*> pack) const;
};

/// Whether a kernel may overwrite `x`: it is the storage's only owner, and no two of its elements share memory. If so,
/// the cached packed copy is dropped.
bool claim_for_writing(const Array& x);

/// The axes from the greatest stride to the least.
Dims memory_order(const Array& x);
Dims dense_strides(const Shape& shape, const Dims& order);
Dims channels_last_strides(const Shape& shape);

/// Copies between views of one shape and dtype. `work` is an element's cost, as in `parts_for`.
void copy(const Array& from, const Array& to, Index work = 1);
/// `x` with the dense `strides`. It is copied only if its own strides differ.
Array with_strides(Array x, const Dims& strides);
Array contiguous(Array x);
Array channels_last(Array x);
/// `x` with stride 1 along its last axis, copied only if need be.
Array with_contiguous_rows(Array x);
/// The strides with which `x` can be viewed as `shape`, or nothing if reshaping needs a copy.
std::optional<Dims> strides_for_reshape(const Array& x, const Shape& shape);
/// A view of `x` in `shape`, or a copy if its strides allow none.
Array reshaped(const Array& x, const Shape& shape);
/// `x` if it may be written to, else a copy.
Array writable(Array x);
Array converted(Array x, DType dtype);
/// `x` converted to the dtype that arithmetic is done in: f32, f64 or i64.
Array widened(Array x);

/// Calls `work(T{})` with the C++ type of f32, f64 or i64.
template <class Work>
void with_wide(DType dtype, const Work& work) {
  if (dtype == DType::f32)
    work(float{});
  else if (dtype == DType::f64)
    work(double{});
  else
    work(Index{});
}

/// Calls `work(T{})` with the C++ type of f32 or f64.
template <class Work>
void with_real(DType dtype, const Work& work) {
  if (dtype == DType::f32)
    work(float{});
  else
    work(double{});
}

/// Calls `work(T{})` with an integer type as large as `dtype`, for moving elements.
template <class Work>
void with_bits(DType dtype, const Work& work) {
  switch (size_of(dtype)) {
    case 1: return work(std::uint8_t{});
    case 2: return work(std::uint16_t{});
    case 4: return work(std::uint32_t{});
    default: return work(std::uint64_t{});
  }
}

}  // namespace kiln::detail::cpu
