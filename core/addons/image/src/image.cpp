#include "kiln/io/image.hpp"

#include <libexif/exif-data.h>

#include <cmath>
#include <filesystem>

#include "codecs.hpp"
#include "kiln/base/text.hpp"
#include "kiln/io/file.hpp"

namespace kiln {

Shape detail::checked_image_shape(std::int64_t height, std::int64_t width, std::int64_t channels) {
  require(height > 0 && width > 0, "the picture has no pixels");
  require(height <= io::most_pixels / width, "the picture has {} by {} pixels, but the limit is {} in all", width,
          height, io::most_pixels);
  return {height, width, channels};
}

namespace io {
namespace {

using detail::require;

/// EXIF's orientation, from 1 to 8. Viewers show a picture with broken EXIF data upright, and so does this.
std::uint64_t orientation_of(const detail::StoredImage& stored) {
  if (stored.exif.empty()) return stored.orientation;
  const std::string block = std::string("Exif\0\0", 6) + stored.exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()),
                              static_cast<unsigned>(block.size())),
      exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < sizeof(ExifShort)) return 1;
  const ExifShort value = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

Dims upright_axes(std::uint64_t orientation) { return orientation >= 5 ? Dims{2, 1, 0} : Dims{2, 0, 1}; }

/// So many bytes tell the format.
constexpr std::size_t signature_size = 18;

auto decoder_for(std::string_view start) -> decltype(&detail::decode_png) {
  using namespace std::string_view_literals;
  if (start.starts_with("\x89PNG")) return detail::decode_png;
  if (start.starts_with("\xFF\xD8")) return detail::decode_jpeg;
  if (start.size() < signature_size) return nullptr;
  if (start.starts_with("BM") && start.substr(15, 3) == "\0\0\0"sv) return detail::decode_bmp;
  if (start.starts_with("RIFF") && start.substr(8, 4) == "WEBP") return detail::decode_webp;
  for (const std::string_view signature : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(signature)) return detail::decode_tiff;
  }
  return nullptr;
}

detail::StoredImage decode_stored(std::string_view bytes, bool with_pixels) {
  const auto decode = decoder_for(bytes);
  require(decode != nullptr, "it is no PNG, JPEG, BMP, WebP or TIFF picture");
  return decode(bytes, with_pixels);
}

TensorData upright(const detail::StoredImage& stored) {
  const std::uint64_t orientation = orientation_of(stored);
  TensorData picture = stored.pixels.permute(upright_axes(orientation));
  if (orientation % 4 >= 2) picture = picture.flip(2);
  if (orientation == 3 || orientation == 4 || orientation >= 7) picture = picture.flip(1);
  return picture;
}

TensorData byte_rows(const TensorData& picture) {
  const Shape& shape = picture.shape();
  require(shape.rank() == 3 && (shape[0] == 1 || shape[0] == 3) && shape.numel() > 0 &&
              (picture.dtype() == DType::u8 || is_float(picture.dtype())),
          "the picture is {}, but must be u8 or floats [C, H, W] with 1 or 3 channels", picture.meta());
  if (picture.dtype() == DType::u8) return picture.permute({1, 2, 0});
  TensorData scaled = picture.cast(DType::f32);
  for (float& value : scaled.mutable_values<float>()) value = value > 0 ? std::round(std::min(value, 1.0F) * 255) : 0;
  return scaled.cast(DType::u8).permute({1, 2, 0});
}

}  // namespace

TensorData decode_image(std::string_view bytes) {
  detail::StoredImage stored = decode_stored(bytes, true);
  if (stored.is_deep) {
    require(stored.white > 0, "its pixels are floats, signed or 32-bit numbers, which have no 8-bit scale");
    for (float& value : stored.pixels.mutable_values<float>())
      value = static_cast<float>(std::round(value * 255.0 / stored.white));
    stored.pixels = stored.pixels.cast(DType::u8);
  }
  return upright(stored);
}

TensorData read_image(const std::string& path) {
  const std::string bytes = read_file(path);
  return detail::in_context(path, [&] { return decode_image(bytes); });
}

TensorData read_image_at_full_depth(const std::string& path) {
  const std::string bytes = read_file(path);
  return detail::in_context(path, [&] { return upright(decode_stored(bytes, true)); });
}

bool is_image(const std::string& path) {
  return detail::in_context(path, [&] {
    const InputFile file(path);
    return decoder_for(file.read_text(0, std::min<std::uint64_t>(signature_size, file.size()))) != nullptr;
  });
}

TensorMeta image_meta(const std::string& path) {
  const std::string bytes = read_file(path);
  const detail::StoredImage stored = detail::in_context(path, [&] { return decode_stored(bytes, false); });
  Dims sizes;
  for (const std::int64_t axis : upright_axes(orientation_of(stored))) sizes.push_back(stored.shape.size(axis));
  return {sizes, stored.is_deep ? DType::f32 : DType::u8, Device::cpu()};
}

std::string encode_png(const TensorData& picture) { return detail::encode_png_rows(byte_rows(picture)); }

void write_image(const std::string& path, const TensorData& picture) {
  const std::string extension = detail::lower_case(std::filesystem::path(path).extension());
  write_file(path, detail::in_context(path, [&] {
               if (extension == ".png") return encode_png(picture);
               require(extension == ".jpg" || extension == ".jpeg", "the extension must be .png, .jpg or .jpeg");
               return detail::encode_jpeg_rows(byte_rows(picture));
             }));
}

}  // namespace io
}  // namespace kiln
