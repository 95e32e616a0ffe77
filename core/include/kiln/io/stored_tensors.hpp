#pragma once

#include <functional>

#include "kiln/base/tensor_data.hpp"

namespace kiln::io {

/// The free-form strings in the header of a safetensors file.
using Metadata = std::map<std::string, std::string>;

/// A tensor that is still in its file. Copies keep the file open.
struct StoredTensor {
  TensorMeta meta;  ///< Its shape and dtype.
  /// Reads `count` elements from number `first` on, in row-major order, as [count]. Its errors name the file.
  std::function<TensorData(std::int64_t first, std::int64_t count)> read_elements;

  /// Reads all of it.
  TensorData read() const { return read_elements(0, meta.shape.numel()).reshape(meta.shape); }
};

/// An open weights file, whose tensors are read on demand. So a model need not be in memory twice while it is loaded.
struct StoredTensors {
  std::map<std::string, StoredTensor> tensors;  ///< By name.
  Metadata metadata = {};                       ///< The header's strings.

  /// Reads every tensor.
  StateDict read() const {
    StateDict all;
    for (const auto& [name, tensor] : tensors) all.emplace(name, tensor.read());
    return all;
  }
};

}  // namespace kiln::io
