#include <png.h>

#include <algorithm>

#include "codecs.hpp"

namespace kiln::detail {
namespace {

/// libpng's frames hold nothing to destroy, so an exception may pass them.
[[noreturn]] void throw_png_error(png_structp, png_const_charp message) {
  fail("the PNG data is damaged: {}", message);
}

void read_png_bytes(png_structp png, png_bytep out, std::size_t count) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  require(rest.copy(reinterpret_cast<char*>(out), count) == count, "the PNG data is cut short");
  rest.remove_prefix(count);
}

struct PngReader {
  PngReader() { require(info != nullptr, "libpng cannot start"); }
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  bool is_grey() const {
    png_colorp palette = nullptr;
    int size = 0;
    const int type = png_get_color_type(png, info);
    if (type != PNG_COLOR_TYPE_PALETTE || png_get_PLTE(png, info, &palette, &size) == 0)
      return (type & PNG_COLOR_MASK_COLOR) == 0;
    return std::all_of(palette, palette + size, [](png_color c) { return c.red == c.green && c.red == c.blue; });
  }

  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

StoredImage decode_png(std::string_view bytes, bool with_pixels) {
  const PngReader reader;
  png_structp png = reader.png;
  png_set_read_fn(png, &bytes, read_png_bytes);
  png_read_info(png, reader.info);
  StoredImage image{checked_image_shape(png_get_image_height(png, reader.info), png_get_image_width(png, reader.info),
                                        reader.is_grey() ? 1 : 3)};
  png_uint_32 exif_size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(png, reader.info, &exif_size, &exif) != 0)
    image.exif.assign(reinterpret_cast<const char*>(exif), exif_size);
  image.is_deep = png_get_bit_depth(png, reader.info) == 16;
  image.white = UINT16_MAX;
  if (!with_pixels) return image;

  png_set_expand(png);
  png_set_strip_alpha(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  TensorData pixels = TensorData::allocate(
      image.shape.with(2, std::int64_t{png_get_channels(png, reader.info)} * (image.is_deep ? 2 : 1)), DType::u8);
  std::vector<png_bytep> rows(static_cast<std::size_t>(image.shape[0]));
  png_bytep first = pixels.mutable_values<std::uint8_t>().data();
  for (std::int64_t y = 0; y < image.shape[0]; ++y) rows[y] = first + y * pixels.shape().from(1).numel();
  png_read_image(png, rows.data());
  if (image.is_deep) {
    image.pixels = TensorData::allocate(image.shape, DType::f32);
    for (float& value : image.pixels.mutable_values<float>()) {
      value = png_get_uint_16(first);
      first += 2;
    }
    return image;
  }
  // A grey palette was expanded to three equal channels.
  image.pixels = pixels.shape() == image.shape ? pixels : pixels.crop({0, 0, 0}, image.shape);
  return image;
}

std::string encode_png_rows(const TensorData& pixels) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = static_cast<png_uint_32>(pixels.shape()[0]);
  image.width = static_cast<png_uint_32>(pixels.shape()[1]);
  image.format = pixels.shape()[2] == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  const int written = png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.bytes().data(), 0, nullptr);
  require(written != 0, "cannot encode the PNG: {}", static_cast<const char*>(image.message));
  bytes.resize(size);
  return bytes;
}

}  // namespace kiln::detail
