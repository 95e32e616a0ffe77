#pragma once

#include "kiln/base/tensor_data.hpp"

/// NumPy's .npz archives, zip64 included. Link `kiln::zip`.
namespace kiln::io {

/// The arrays' names, without ".npy".
std::vector<std::string> npz_names(const std::string& path);
TensorData read_npz(const std::string& path, const std::string& name);
StateDict read_npz(const std::string& path);

struct NpzOptions {
  bool compress = false;
};

/// Replaces the file atomically.
void write_npz(const std::string& path, const StateDict& arrays, const NpzOptions& options = {});

}  // namespace kiln::io
