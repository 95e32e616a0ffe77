#pragma once

#include "kiln/base/tensor_data.hpp"
#include "kiln/io/file.hpp"

namespace kiln::io {

using Metadata = std::map<std::string, std::string>;

/// The contents of a safetensors file.
struct TensorFile {
  StateDict tensors;
  Metadata metadata = {};
};

/// Reads every dtype that Kiln has, and widens other integers. `path` may also be the JSON index of a set of shards.
TensorFile read_safetensors(const std::string& path);
TensorFile read_safetensors(const ByteSource& source);

/// Replaces the file atomically.
void write_safetensors(const std::string& path, const TensorFile& contents);

}  // namespace kiln::io
