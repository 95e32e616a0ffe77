#pragma once

#include <set>

#include "kiln/io/file.hpp"
#include "kiln/io/stored_tensors.hpp"

namespace kiln::io {

/// The contents of a safetensors file.
struct TensorFile {
  StateDict tensors;       ///< The tensors by name.
  Metadata metadata = {};  ///< The header's strings.
};

/// Reads every dtype that Kiln has, and widens other integers. `path` may also be the JSON index of a set of shards.
TensorFile read_safetensors(const std::string& path);
/// Reads the bytes of a single safetensors file.
TensorFile read_safetensors(const ByteSource& source);
/// As `read_safetensors`, but reads only the headers. Tensors are read when they are asked for.
StoredTensors open_safetensors(const std::string& path);
/// The same for the bytes of a single file, which must outlive the result.
StoredTensors open_safetensors(std::span<const std::byte> bytes);

/// Writes a safetensors file, replacing `path` atomically.
void write_safetensors(const std::string& path, const TensorFile& contents);

}  // namespace kiln::io

namespace kiln::detail {

/// `write_safetensors`, which reads one piece of a tensor at a time. Those in `signed_bytes` hold the values of int8,
/// and are stored as that.
void write_safetensors(const std::string& path, const io::StoredTensors& contents,
                       const std::set<std::string>& signed_bytes = {});

/// Joins the shards that a JSON index names, each a file beside it, as in transformers' model.safetensors.index.json.
/// `open` opens one by its name.
io::StoredTensors open_shards(std::string_view index, const std::function<io::StoredTensors(const std::string&)>& open);

}  // namespace kiln::detail
