#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/base/meta.hpp"
#include "kiln/base/scalar.hpp"

namespace kiln {

/// A contiguous array in host memory that belongs to no backend. Files, data sets and backends exchange these. Copies
/// share their memory until one is written to.
class TensorData {
 public:
  /// An empty array of shape [0].
  TensorData() = default;

  /// An uninitialized array, like `torch.empty`.
  static TensorData allocate(const Shape& shape, DType dtype);
  /// An array filled with `value`.
  static TensorData full(const Shape& shape, Scalar value, DType dtype);

  /// Copies `values`, in row-major order. Their count must match `shape`.
  template <Element T>
  static TensorData from(const std::vector<T>& values, const Shape& shape) {
    require_count(values.size(), shape);
    TensorData data = allocate(shape, dtype_of<T>);
    T* out = data.mutable_values<T>().data();
    for (const T value : values) *out++ = value;
    return data;
  }

  /// A rank-0 array that holds `value`.
  template <Element T>
  static TensorData scalar(T value) {
    return full({}, value, dtype_of<T>);
  }

  /// The size of each axis.
  const Shape& shape() const { return shape_; }
  /// The type of the elements.
  DType dtype() const { return dtype_; }
  /// The shape and dtype, with the CPU as device.
  TensorMeta meta() const { return {shape_, dtype_}; }

  std::span<const std::byte> bytes() const&& = delete;
  /// The raw bytes. It does not compile on a temporary, whose memory could be freed before they are read.
  std::span<const std::byte> bytes() const& { return {memory_.get(), meta().byte_count()}; }
  /// The raw bytes for writing. Memory that is shared is copied first.
  std::span<std::byte> mutable_bytes() &;

  template <Element T>
  std::span<const T> values() const&& = delete;
  /// The elements, whose dtype must be that of `T`. Like `bytes`, it does not compile on a temporary.
  template <Element T>
  std::span<const T> values() const& {
    require_dtype(dtype_of<T>);
    return {reinterpret_cast<const T*>(memory_.get()), static_cast<std::size_t>(shape_.numel())};
  }

  /// The elements for writing, whose dtype must be that of `T`. Memory that is shared is copied first.
  template <Element T>
  std::span<T> mutable_values() & {
    require_dtype(dtype_of<T>);
    return {reinterpret_cast<T*>(mutable_bytes().data()), static_cast<std::size_t>(shape_.numel())};
  }

  /// The elements, converted to `T`.
  template <Element T>
  std::vector<T> to_vector() const {
    const TensorData converted = cast(dtype_of<T>);
    const std::span<const T> all = converted.values<T>();
    return {all.begin(), all.end()};
  }

  /// The only element, converted to `T`.
  template <Element T>
  T item() const {
    detail::require(shape_.numel() == 1, "item: the tensor {} has {} elements, not 1", shape_, shape_.numel());
    const TensorData converted = cast(dtype_of<T>);
    return converted.values<T>()[0];
  }

  /// The elements converted to `dtype`.
  TensorData cast(DType dtype) const;
  /// The same elements in another shape, without a copy.
  TensorData reshape(const Shape& shape) const;
  /// The same bytes with another shape and dtype, without a copy. They must be valid and aligned for `dtype`.
  TensorData reinterpret(const Shape& shape, DType dtype) const;
  /// Reorders the axes: axis `i` of the result is axis `order[i]`, which must not be negative.
  TensorData permute(const Dims& order) const;
  /// A copy with axis `dim` reversed.
  TensorData flip(std::int64_t dim) const;
  /// A copy of the block of shape `sizes` that begins at index `start`.
  TensorData crop(const Dims& start, const Shape& sizes) const;
  /// Entry `index` of the first axis, without a copy.
  TensorData row(std::int64_t index) const;
  /// `count` entries of the first axis from `first` on, without a copy.
  TensorData rows(std::int64_t first, std::int64_t count) const;

  /// Joins arrays of one shape and dtype along a new first axis.
  static TensorData stack(std::span<const TensorData> parts);

  /// \cond
  /// Promises that nobody holds a span for writing to it. A backend may then share its memory instead of copying it.
  TensorData sealed() const {
    TensorData same = *this;
    same.is_sealed_ = true;
    return same;
  }
  bool is_sealed() const { return is_sealed_; }
  /// \endcond

  /// Compares shapes, dtypes and bits.
  bool operator==(const TensorData& other) const;

 private:
  static void require_count(std::size_t count, const Shape& shape);
  void require_dtype(DType wanted) const;
  TensorData copy_strided(const Shape& shape, const Dims& strides, std::int64_t offset) const;

  Shape shape_{0};
  DType dtype_ = DType::f32;
  bool is_sealed_ = false;
  std::shared_ptr<std::byte> memory_;
};

/// Arrays by name, as a weights file or an optimizer holds them.
using StateDict = std::map<std::string, TensorData>;

/// The values as nested, aligned rows. The middle of a large array is left out.
std::string to_string(const TensorData& data);

}  // namespace kiln

template <>
struct fmt::formatter<kiln::TensorData> : kiln::detail::TextFormatter {};
