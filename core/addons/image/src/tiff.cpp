#include <tiffio.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "codecs.hpp"

namespace kiln::detail {
namespace {

/// libtiff on bytes in memory.
class TiffReader {
 public:
  explicit TiffReader(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                   TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), tmsize_t{1} << 31);
    tiff_.reset(TIFFClientOpenExt(
        "picture", "rm", this, read, read, seek, [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return static_cast<TiffReader*>(self)->bytes_.size(); }, nullptr, nullptr,
        options.get()));
    check(tiff_ != nullptr);
  }
  TiffReader(const TiffReader&) = delete;
  TiffReader& operator=(const TiffReader&) = delete;

  TIFF* get() const { return tiff_.get(); }
  void check(bool has_worked) const {
    require(has_worked, "the TIFF data is damaged or not supported: {}", error_.data());
  }

  template <class T>
  T field(std::uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

 private:
  static int note_error(TIFF*, void* self, const char*, const char* format, va_list arguments) {
    auto& error = static_cast<TiffReader*>(self)->error_;
    std::vsnprintf(error.data(), error.size(), format, arguments);
    return 1;
  }
  static tmsize_t read(thandle_t handle, void* out, tmsize_t count) {
    auto& self = *static_cast<TiffReader*>(handle);
    const std::size_t copied =
        self.bytes_.copy(static_cast<char*>(out), count, std::min(self.offset_, self.bytes_.size()));
    self.offset_ += copied;
    return static_cast<tmsize_t>(copied);
  }
  static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    auto& self = *static_cast<TiffReader*>(handle);
    return self.offset_ = offset + (origin == SEEK_CUR ? self.offset_ : origin == SEEK_END ? self.bytes_.size() : 0);
  }

  std::string_view bytes_;
  std::size_t offset_ = 0;
  std::array<char, 200> error_{};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

struct SampleType {
  std::uint16_t bits;
  std::uint16_t format;

  bool is_supported() const {
    if (format == SAMPLEFORMAT_IEEEFP) return bits == 32 || bits == 64;
    return bits == 8 || bits == 16 || bits == 32 || (format == SAMPLEFORMAT_UINT && bits < 16 && bits > 0);
  }

  float read(const std::uint8_t* row, std::int64_t index) const {
    const auto as = [&]<class T>(T value) {
      std::memcpy(&value, row + index * sizeof value, sizeof value);
      return static_cast<float>(value);
    };
    const bool is_signed = format == SAMPLEFORMAT_INT;
    if (format == SAMPLEFORMAT_IEEEFP) return bits == 32 ? as(float{}) : as(double{});
    if (bits == 8) return is_signed ? as(std::int8_t{}) : as(std::uint8_t{});
    if (bits == 16) return is_signed ? as(std::int16_t{}) : as(std::uint16_t{});
    if (bits == 32) return is_signed ? as(std::int32_t{}) : as(std::uint32_t{});
    unsigned packed = 0;
    for (std::int64_t bit = index * bits; bit < (index + 1) * bits; ++bit)
      packed = 2 * packed + ((row[bit / 8] >> (7 - bit % 8)) & 1);
    return static_cast<float>(packed);
  }
};

/// Grey or RGB samples as f32. A strip is read as a tile that is as wide as the picture.
TensorData tiff_samples(const TiffReader& tiff, const Shape& shape, SampleType type) {
  const bool is_tiled = TIFFIsTiled(tiff.get()) != 0;
  const bool has_planes = tiff.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const std::int64_t stride = has_planes ? 1 : tiff.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  const Shape tile =
      is_tiled ? checked_image_shape(tiff.field<std::uint32_t>(TIFFTAG_TILELENGTH),
                                     tiff.field<std::uint32_t>(TIFFTAG_TILEWIDTH), stride)
               : checked_image_shape(std::min<std::int64_t>(tiff.field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), shape[0]),
                                     shape[1], stride);
  const std::int64_t row_bytes = (tile[1] * stride * type.bits + 7) / 8;
  TensorData buffer_memory = TensorData::allocate({tile[0] * row_bytes}, DType::u8);
  TensorData pixels = TensorData::allocate(shape, DType::f32);
  float* out = pixels.mutable_values<float>().data();
  std::uint8_t* buffer = buffer_memory.mutable_values<std::uint8_t>().data();
  for (std::int64_t plane = 0; plane < (has_planes ? shape[2] : 1); ++plane) {
    for (std::uint32_t top = 0; top < shape[0]; top += tile[0]) {
      for (std::uint32_t left = 0; left < shape[1]; left += tile[1]) {
        const std::int64_t rows = std::min(tile[0], shape[0] - top);
        const tmsize_t found = is_tiled
                                   ? TIFFReadEncodedTile(tiff.get(), TIFFComputeTile(tiff.get(), left, top, 0, plane),
                                                         buffer, tile[0] * row_bytes)
                                   : TIFFReadEncodedStrip(tiff.get(), TIFFComputeStrip(tiff.get(), top, plane), buffer,
                                                          tile[0] * row_bytes);
        tiff.check(found >= rows * row_bytes);
        for (std::int64_t y = 0; y < rows; ++y) {
          for (std::int64_t x = 0; x < std::min(tile[1], shape[1] - left); ++x) {
            for (std::int64_t c = 0; c < (has_planes ? 1 : shape[2]); ++c)
              out[((top + y) * shape[1] + left + x) * shape[2] + plane + c] =
                  type.read(buffer + y * row_bytes, x * stride + c);
          }
        }
      }
    }
  }
  return pixels;
}

/// Palettes, CMYK, YCbCr and fewer than 8 bits, which libtiff turns into RGBA.
TensorData tiff_colours(const TiffReader& tiff, const Shape& shape, std::uint16_t orientation) {
  TensorData rgba = TensorData::allocate(shape.with(2, 4), DType::u8);
  tiff.check(TIFFReadRGBAImageOriented(tiff.get(), shape[1], shape[0],
                                       reinterpret_cast<std::uint32_t*>(rgba.mutable_bytes().data()), orientation,
                                       1) != 0);
  return rgba.crop({0, 0, 0}, shape);
}

}  // namespace

StoredImage decode_tiff(std::string_view bytes, bool with_pixels) {
  const TiffReader tiff(bytes);
  const auto colours = tiff.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
  const auto channels = tiff.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  const SampleType type{tiff.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE),
                        tiff.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)};
  const bool is_grey = colours == PHOTOMETRIC_MINISBLACK || colours == PHOTOMETRIC_MINISWHITE;
  const bool has_plain_samples = (is_grey || colours == PHOTOMETRIC_RGB) && type.bits >= 8;
  StoredImage image{checked_image_shape(tiff.field<std::uint32_t>(TIFFTAG_IMAGELENGTH),
                                        tiff.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH), is_grey ? 1 : 3)};
  require(type.is_supported() && (has_plain_samples || type.bits <= 8),
          "this kind of TIFF with {} bits is not supported", type.bits);
  require(!has_plain_samples || channels == image.shape[2] || channels == image.shape[2] + 1,
          "the TIFF has {} channels, but must be grey or RGB", channels);
  image.is_deep = has_plain_samples && (type.bits > 8 || type.format == SAMPLEFORMAT_INT);
  image.white = type.format == SAMPLEFORMAT_UINT && type.bits <= 16 ? std::ldexp(1, type.bits) - 1 : 0;
  image.orientation = tiff.field<std::uint16_t>(TIFFTAG_ORIENTATION);

  if (with_pixels && has_plain_samples) {
    image.pixels = tiff_samples(tiff, image.shape, type);
    for (float& value : image.pixels.mutable_values<float>()) {
      require(std::isfinite(value), "the picture holds NaN or an infinity");
      if (colours == PHOTOMETRIC_MINISWHITE) value = static_cast<float>(image.white) - value;
    }
    if (!image.is_deep) image.pixels = image.pixels.cast(DType::u8);
  } else if (with_pixels) {
    image.pixels = tiff_colours(tiff, image.shape, image.orientation);
  }
  // A smaller page is a preview.
  require(TIFFReadDirectory(tiff.get()) == 0 || tiff.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH) < image.shape[1],
          "the TIFF has several pages; save each as a picture, or the stack as .npy");
  return image;
}

}  // namespace kiln::detail
