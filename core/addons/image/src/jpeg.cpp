#include <cstdio>
// jpeglib.h needs FILE and size_t declared first.
#include <jerror.h>
#include <jpeglib.h>

#include "codecs.hpp"

namespace kiln::detail {
namespace {

/// libjpeg calls these and expects no return. Its frames hold nothing to destroy, so an exception may pass them.
[[noreturn]] void throw_jpeg_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  fail("the JPEG data is damaged or not supported: {}", message.data());
}

/// After most warnings libjpeg goes on with grey or shifted pixels. Those about headers leave the pixels right.
void throw_on_lost_pixels(j_common_ptr codec, int level) {
  const int code = codec->err->msg_code;
  const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                           code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) throw_jpeg_error(codec);
}

template <class Codec>
struct JpegSession {
  JpegSession() {
    codec.err = jpeg_std_error(&errors);
    errors.error_exit = throw_jpeg_error;
    errors.emit_message = throw_on_lost_pixels;
  }
  ~JpegSession() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&codec)); }
  JpegSession(const JpegSession&) = delete;
  JpegSession& operator=(const JpegSession&) = delete;

  jpeg_error_mgr errors{};
  Codec codec{};
};

/// JPEG files store ink inverted, as Adobe began to.
TensorData rgb_from_cmyk(const TensorData& cmyk) {
  TensorData rgb = TensorData::allocate(cmyk.shape().with(2, 3), DType::u8);
  const std::span<const std::uint8_t> in = cmyk.values<std::uint8_t>();
  const std::span<std::uint8_t> out = rgb.mutable_values<std::uint8_t>();
  for (std::size_t i = 0; i < out.size(); ++i)
    out[i] = static_cast<std::uint8_t>((in[i / 3 * 4 + i % 3] * in[i / 3 * 4 + 3] + 127) / 255);
  return rgb;
}

}  // namespace

StoredImage decode_jpeg(std::string_view bytes, bool with_pixels) {
  JpegSession<jpeg_decompress_struct> session;
  jpeg_decompress_struct& jpeg = session.codec;
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);

  StoredImage image{checked_image_shape(jpeg.image_height, jpeg.image_width, jpeg.num_components == 1 ? 1 : 3)};
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    constexpr std::string_view exif_start("Exif\0\0", 6);
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(exif_start) && image.exif.empty()) image.exif = data.substr(exif_start.size());
  }
  if (!with_pixels) return image;

  jpeg.out_color_space = jpeg.num_components == 1 ? JCS_GRAYSCALE : jpeg.num_components == 4 ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&jpeg);
  image.pixels = TensorData::allocate(image.shape.with(2, jpeg.output_components), DType::u8);
  JSAMPROW row = image.pixels.mutable_values<std::uint8_t>().data();
  while (jpeg.output_scanline < jpeg.output_height)
    row += jpeg_read_scanlines(&jpeg, &row, 1) * image.pixels.shape().from(1).numel();
  if (jpeg.output_components == 4) image.pixels = rgb_from_cmyk(image.pixels);
  return image;
}

std::string encode_jpeg_rows(const TensorData& pixels) {
  struct Output {
    unsigned char* bytes = nullptr;
    unsigned long size = 0;
    ~Output() { std::free(bytes); }
  } output;
  JpegSession<jpeg_compress_struct> session;
  jpeg_compress_struct& jpeg = session.codec;
  jpeg_create_compress(&jpeg);
  jpeg_mem_dest(&jpeg, &output.bytes, &output.size);
  jpeg.image_height = static_cast<JDIMENSION>(pixels.shape()[0]);
  jpeg.image_width = static_cast<JDIMENSION>(pixels.shape()[1]);
  jpeg.input_components = static_cast<int>(pixels.shape()[2]);
  jpeg.in_color_space = jpeg.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 95, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  while (jpeg.next_scanline < jpeg.image_height) {
    auto* row = const_cast<JSAMPROW>(pixels.values<std::uint8_t>().data()) +
                jpeg.next_scanline * pixels.shape().from(1).numel();
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  return {reinterpret_cast<const char*>(output.bytes), output.size};
}

}  // namespace kiln::detail
