// An uncompressed BMP file is a header, a palette, and rows of pixels.

#include <algorithm>

#include "codecs.hpp"

namespace kiln::detail {
namespace {

using Colour = std::array<std::uint8_t, 3>;

/// The little-endian number of `size` bytes at `offset`.
std::uint32_t bmp_field(std::string_view bytes, std::size_t offset, std::size_t size = 4) {
  require(offset + size <= bytes.size(), "the BMP data is cut short");
  std::uint32_t value = 0;
  while (size-- > 0) value = value << 8U | static_cast<unsigned char>(bytes[offset + size]);
  return value;
}

/// Blue comes first.
Colour bmp_colour(std::string_view bytes, std::size_t offset) {
  const std::uint32_t value = bmp_field(bytes, offset, 3);
  return {static_cast<std::uint8_t>(value >> 16U), static_cast<std::uint8_t>(value >> 8U),
          static_cast<std::uint8_t>(value)};
}

void require_plain_pixels(std::string_view bytes, std::uint32_t depth) {
  constexpr std::uint32_t shortest_header = 40;
  constexpr std::uint32_t with_masks = 3;
  const std::uint32_t compression = bmp_field(bytes, 30);
  const bool has_usual_masks = compression == with_masks && depth == 32 && bmp_field(bytes, 54) == 0xFF0000 &&
                               bmp_field(bytes, 58) == 0xFF00 && bmp_field(bytes, 62) == 0xFF;
  const bool has_usual_depth = depth == 1 || depth == 2 || depth == 4 || depth == 8 || depth == 24 || depth == 32;
  require(bmp_field(bytes, 14) >= shortest_header && has_usual_depth && (compression == 0 || has_usual_masks),
          "the BMP data is damaged, or is compressed or 16-bit, which is not supported");
}

std::vector<Colour> bmp_palette(std::string_view bytes, std::uint32_t depth) {
  if (depth > 8) return {};
  const std::uint32_t used = bmp_field(bytes, 46);
  std::vector<Colour> palette(used == 0 ? 1U << depth : std::min(used, 1U << depth));
  const std::size_t start = std::size_t{14} + bmp_field(bytes, 14);
  for (std::size_t i = 0; i < palette.size(); ++i) palette[i] = bmp_colour(bytes, start + 4 * i);
  return palette;
}

}  // namespace

StoredImage decode_bmp(std::string_view bytes, bool with_pixels) {
  const std::uint32_t depth = bmp_field(bytes, 28, 2);
  require_plain_pixels(bytes, depth);
  const std::vector<Colour> palette = bmp_palette(bytes, depth);
  const bool is_grey = depth <= 8 && std::ranges::all_of(palette, [](const Colour& colour) {
                         return colour[0] == colour[1] && colour[1] == colour[2];
                       });
  // A negative height says that the top row comes first.
  const std::int64_t signed_height = static_cast<std::int32_t>(bmp_field(bytes, 22));
  StoredImage image{
      checked_image_shape(std::abs(signed_height), static_cast<std::int32_t>(bmp_field(bytes, 18)), is_grey ? 1 : 3)};
  const auto height = static_cast<std::size_t>(image.shape[0]);
  const auto width = static_cast<std::size_t>(image.shape[1]);
  const std::size_t row_bytes = (width * depth + 31) / 32 * 4;
  const std::size_t start = bmp_field(bytes, 10);
  require(start + height * row_bytes <= bytes.size(), "the BMP data is cut short");
  if (!with_pixels) return image;

  const auto colour_at = [&](std::size_t row, std::size_t bit) {
    if (depth > 8) return bmp_colour(bytes, row + bit / 8);
    const std::uint32_t index = bmp_field(bytes, row + bit / 8, 1) >> (8 - depth - bit % 8) & ((1U << depth) - 1);
    require(index < palette.size(), "the BMP data is damaged: a pixel's colour is not in the palette");
    return palette[index];
  };
  image.pixels = TensorData::allocate(image.shape, DType::u8);
  std::uint8_t* out = image.pixels.mutable_values<std::uint8_t>().data();
  for (std::size_t y = 0; y < height; ++y) {
    const std::size_t row = start + (signed_height < 0 ? y : height - 1 - y) * row_bytes;
    for (std::size_t x = 0; x < width; ++x) out = std::copy_n(colour_at(row, x * depth).begin(), image.shape[2], out);
  }
  return image;
}

}  // namespace kiln::detail
