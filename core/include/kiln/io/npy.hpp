#pragma once

#include "kiln/base/tensor_data.hpp"
#include "kiln/io/file.hpp"

/// NumPy's .npy files: versions 1 to 3, either byte order and either memory order. Integers that Kiln has no dtype
/// for are widened.
namespace kiln::io {

TensorData read_npy(const std::string& path);
TensorData read_npy(const ByteSource& source);

/// NumPy has no bf16, so that is written as f32.
void write_npy(const std::string& path, const TensorData& data);
std::string encode_npy(const TensorData& data);

/// An array whose rows are read when they are asked for, so it may be larger than memory. Copies share the source.
class ArrayRows {
 public:
  ArrayRows(TensorData in_memory = {});
  /// A file in Fortran order has no contiguous rows, so it is read whole.
  static ArrayRows open_npy(const std::string& path);

  const Shape& shape() const { return meta_.shape; }
  DType dtype() const { return meta_.dtype; }
  TensorData rows(std::int64_t first, std::int64_t count) const;
  TensorData row(std::int64_t index) const { return rows(index, 1).reshape(shape().from(1)); }

 private:
  struct OpenFile;

  TensorMeta meta_;
  TensorData in_memory_;
  std::shared_ptr<const OpenFile> file_;
};

}  // namespace kiln::io
