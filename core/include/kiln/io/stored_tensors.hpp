#pragma once

#include <functional>
#include <optional>

#include "kiln/ops/round_weights.hpp"

namespace kiln::io {

/// The free-form strings in the header of a safetensors file.
using Metadata = std::map<std::string, std::string>;

/// A tensor that is still in its file. Copies keep the file open.
struct StoredTensor {
  TensorMeta meta;  ///< Its shape and dtype.
  /// Reads `count` elements from number `first` on, in row-major order, as [count]. Its errors name the file.
  std::function<TensorData(std::int64_t first, std::int64_t count)> read_elements;
  /// Set if the file has it quantized in this way. It is read as f32 all the same.
  std::optional<op::RoundWeights> rounding = {};

  /// One that reads from `data`, in memory.
  static StoredTensor of(const TensorData& data) {
    return {data.meta(), [flat = data.reshape({data.shape().numel()})](std::int64_t first, std::int64_t count) {
              return flat.rows(first, count);
            }};
  }
  /// One whose values `make` gives when they are first read. They are dropped once the last has been read.
  static StoredTensor made_by(const TensorMeta& meta, std::function<TensorData()> make);
  /// Reads all of it.
  TensorData read() const { return read_elements(0, meta.shape.numel()).reshape(meta.shape); }
};

/// An open weights file, whose tensors are read on demand. So a model need not be in memory twice while it is loaded.
struct StoredTensors {
  std::map<std::string, StoredTensor> tensors;  ///< By name.
  Metadata metadata = {};                       ///< The header's strings.

  /// Those that read from `state`, in memory.
  static StoredTensors of(const StateDict& state, Metadata metadata = {}) {
    StoredTensors file{{}, std::move(metadata)};
    for (const auto& [name, data] : state) file.tensors.emplace(name, StoredTensor::of(data));
    return file;
  }
  /// Reads every tensor.
  StateDict read() const {
    StateDict all;
    for (const auto& [name, tensor] : tensors) all.emplace(name, tensor.read());
    return all;
  }
};

}  // namespace kiln::io
