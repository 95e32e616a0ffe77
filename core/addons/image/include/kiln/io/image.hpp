#pragma once

#include "kiln/base/tensor_data.hpp"

/// JPEG and PNG files. A picture is u8 [C, H, W] with 1 channel (grey) or 3 (RGB). Link `kiln::image`.
namespace kiln::io {

inline constexpr std::int64_t most_pixels = 200'000'000;

/// The content decides the format. The picture is turned as its EXIF data says, 16 bits become 8, a palette or CMYK
/// becomes RGB, and alpha is dropped.
TensorData read_image(const std::string& path);
TensorData decode_image(std::string_view bytes);

/// The shape that `read_image` would give, without decoding the pixels.
Shape image_shape(const std::string& path);

/// Writes PNG or JPEG, as the extension says, atomically. Floats from 0 to 1 are scaled to bytes.
void write_image(const std::string& path, const TensorData& picture);
std::string encode_png(const TensorData& picture);

}  // namespace kiln::io
