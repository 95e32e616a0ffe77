#pragma once

#include "kiln/base/tensor_data.hpp"
#include "kiln/io/file.hpp"

namespace kiln::io {

/// The free-form strings in the header of a safetensors file.
using Metadata = std::map<std::string, std::string>;

/// The contents of a safetensors file.
struct TensorFile {
  StateDict tensors;       ///< The tensors by name.
  Metadata metadata = {};  ///< The header's strings.
};

/// Reads every dtype that Kiln has, and widens other integers. `path` may also be the JSON index of a set of shards.
TensorFile read_safetensors(const std::string& path);
/// Reads the bytes of a single safetensors file.
TensorFile read_safetensors(const ByteSource& source);

/// Writes a safetensors file, replacing `path` atomically.
void write_safetensors(const std::string& path, const TensorFile& contents);

}  // namespace kiln::io
