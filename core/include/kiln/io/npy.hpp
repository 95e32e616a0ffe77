#pragma once

#include "kiln/base/tensor_data.hpp"
#include "kiln/io/file.hpp"

/// NumPy's .npy files: versions 1 to 3, either byte order and either memory order. Integers that Kiln has no dtype
/// for are widened.
namespace kiln::io {

/// `numpy.load`: the array in a .npy file.
TensorData read_npy(const std::string& path);
/// The array in the bytes of a .npy file.
TensorData read_npy(const ByteSource& source);

/// `numpy.save`, atomically. NumPy has no bf16, so that is written as f32.
void write_npy(const std::string& path, const TensorData& data);
/// The bytes that `write_npy` would write.
std::string encode_npy(const TensorData& data);

/// An array whose rows are read on demand, so it may be larger than memory. Copies share the source.
class ArrayRows {
 public:
  /// Wraps an array that is already in memory.
  ArrayRows(TensorData in_memory = {});
  /// Opens a .npy file. One in Fortran order has no contiguous rows, so it is read whole.
  static ArrayRows open_npy(const std::string& path);

  /// The shape of the whole array, [rows, ...].
  const Shape& shape() const { return meta_.shape; }
  /// The element type.
  DType dtype() const { return meta_.dtype; }
  /// `count` rows from `first` on, as [count, ...].
  TensorData rows(std::int64_t first, std::int64_t count) const;
  /// One row, without the first axis.
  TensorData row(std::int64_t index) const { return rows(index, 1).reshape(shape().from(1)); }

 private:
  struct OpenFile;

  TensorMeta meta_;
  TensorData in_memory_;
  std::shared_ptr<const OpenFile> file_;
};

}  // namespace kiln::io
