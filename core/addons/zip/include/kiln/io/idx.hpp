#pragma once

#include "kiln/base/tensor_data.hpp"

/// The IDX files of MNIST and its kin, gzipped or not. Link `kiln::zip`.
namespace kiln::io {

TensorData read_idx(const std::string& path);
TensorData decode_idx(std::string_view bytes);

}  // namespace kiln::io
