#pragma once

#include "kiln/base/tensor_data.hpp"

/// NumPy's .npz archives, zip64 included. Link `kiln::zip`.
namespace kiln::io {

/// The arrays' names, without ".npy".
std::vector<std::string> npz_names(const std::string& path);
/// `numpy.load(path)[name]`: one array of the archive.
TensorData read_npz(const std::string& path, const std::string& name);
/// All arrays of the archive, by name.
StateDict read_npz(const std::string& path);

/// The options of `write_npz`.
struct NpzOptions {
  bool compress = false;  ///< Whether to deflate the arrays, as `numpy.savez_compressed` does.
};

/// `numpy.savez`, replacing the file atomically. Throws if `arrays` is empty.
void write_npz(const std::string& path, const StateDict& arrays, const NpzOptions& options = {});

}  // namespace kiln::io
