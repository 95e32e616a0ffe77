#pragma once

#include "kiln/base/tensor_data.hpp"

/// IDX files, the format of MNIST, gzipped or not. Link `kiln::zip`.
namespace kiln::io {

/// The array in an IDX file.
TensorData read_idx(const std::string& path);
/// The array in the bytes of an IDX file.
TensorData decode_idx(std::string_view bytes);

}  // namespace kiln::io
