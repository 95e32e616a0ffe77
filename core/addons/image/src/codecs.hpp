#pragma once

#include "kiln/base/tensor_data.hpp"

namespace kiln::detail {

/// A picture as its file stores it.
struct StoredImage {
  /// [H, W, C].
  Shape shape;
  /// The TIFF structure of its EXIF data, if it has any.
  std::string exif = {};
  /// Left empty unless the pixels were asked for.
  TensorData pixels = {};
  /// Whether it has more than 8 bits, so that the pixels are f32 and not u8.
  bool is_deep = false;
  /// The value of white in such a picture, or 0 if its type does not say.
  double white = 0;
  /// As in EXIF, for a format that keeps it elsewhere.
  std::uint16_t orientation = 1;
};

StoredImage decode_jpeg(std::string_view bytes, bool with_pixels);
StoredImage decode_png(std::string_view bytes, bool with_pixels);
StoredImage decode_bmp(std::string_view bytes, bool with_pixels);
StoredImage decode_webp(std::string_view bytes, bool with_pixels);
StoredImage decode_tiff(std::string_view bytes, bool with_pixels);

/// These take u8 [H, W, C].
std::string encode_jpeg_rows(const TensorData& pixels);
std::string encode_png_rows(const TensorData& pixels);

/// [height, width, channels], if that is within the limit.
Shape checked_image_shape(std::int64_t height, std::int64_t width, std::int64_t channels);

}  // namespace kiln::detail
