#include <webp/decode.h>
#include <webp/demux.h>

#include "codecs.hpp"

namespace kiln::detail {

StoredImage decode_webp(std::string_view bytes, bool with_pixels) {
  const WebPData data{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features{};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data), WebPDemuxDelete);
  require(chunks && WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK,
          "the WebP data is damaged or cut short");
  require(features.has_animation == 0, "it is an animated WebP, and no single picture");
  StoredImage image{checked_image_shape(features.height, features.width, 3)};
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    image.exif.assign(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
    if (image.exif.starts_with("Exif")) image.exif.erase(0, 6);  // some writers keep JPEG's marker
    WebPDemuxReleaseChunkIterator(&exif);
  }
  if (!with_pixels) return image;
  image.pixels = TensorData::allocate(image.shape, DType::u8);
  const std::span<std::uint8_t> out = image.pixels.mutable_values<std::uint8_t>();
  require(WebPDecodeRGBInto(data.bytes, data.size, out.data(), out.size(), 3 * features.width) != nullptr,
          "the WebP data is damaged");
  return image;
}

}  // namespace kiln::detail
