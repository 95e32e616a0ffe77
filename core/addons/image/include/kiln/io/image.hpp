#pragma once

#include "kiln/base/tensor_data.hpp"

/// PNG, JPEG, BMP, WebP and TIFF files. A picture is [C, H, W] with 1 channel (grey) or 3 (RGB). Link `kiln::image`.
namespace kiln::io {

/// A picture with more is refused.
inline constexpr std::int64_t most_pixels = 200'000'000;

/// A u8 picture. The content decides the format. The picture is turned as its EXIF data says, 16 bits become 8, a
/// palette or CMYK becomes RGB, and alpha is dropped. Floats and signed numbers have no 8-bit scale, and are refused.
TensorData read_image(const std::string& path);
/// The same for the bytes of a file.
TensorData decode_image(std::string_view bytes);
/// As `read_image`, but a picture of more than 8 bits is f32 with the values that its file has.
TensorData read_image_at_full_depth(const std::string& path);

/// The shape and dtype that `read_image_at_full_depth` would give, from the file's header.
TensorMeta image_meta(const std::string& path);
/// Whether the file starts as one of these formats does.
bool is_image(const std::string& path);

/// Writes PNG or JPEG, as the extension says, atomically. Floats from 0 to 1 are scaled to bytes.
void write_image(const std::string& path, const TensorData& picture);
/// The bytes of such a PNG file.
std::string encode_png(const TensorData& picture);

}  // namespace kiln::io
