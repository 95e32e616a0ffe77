#include <leptonica/allheaders.h>

#include "codecs.hpp"

namespace kiln::detail {

StoredImage decode_bmp(std::string_view bytes, bool /*with_pixels*/) {
  // Leptonica would print its errors.
  [[maybe_unused]] static const int earlier_severity = setMsgSeverity(L_SEVERITY_NONE);
  const auto destroy = [](PIX* picture) { pixDestroy(&picture); };
  using Picture = std::unique_ptr<PIX, decltype(destroy)>;
  const Picture stored(pixReadMemBmp(reinterpret_cast<const l_uint8*>(bytes.data()), bytes.size()));
  // It takes 16-bit colours for grey.
  require(stored && pixGetDepth(stored.get()) != 16,
          "the BMP data is damaged, or is compressed or 16-bit, which is not supported");
  l_int32 has_colour = pixGetDepth(stored.get()) > 8 ? 1 : 0;
  if (PIXCMAP* palette = pixGetColormap(stored.get())) pixcmapHasColor(palette, &has_colour);
  StoredImage image{
      checked_image_shape(pixGetHeight(stored.get()), pixGetWidth(stored.get()), has_colour != 0 ? 3 : 1)};

  const Picture colours(pixConvertTo32(stored.get()));
  require(colours != nullptr, "the BMP data is damaged");
  image.pixels = TensorData::allocate(image.shape, DType::u8);
  std::uint8_t* out = image.pixels.mutable_values<std::uint8_t>().data();
  // A pixel is one word, with red in the top byte.
  for (const l_uint32 pixel : std::span(pixGetData(colours.get()), image.shape[0] * image.shape[1])) {
    for (std::int64_t channel = 0; channel < image.shape[2]; ++channel)
      *out++ = static_cast<std::uint8_t>(pixel >> (24 - 8 * channel));
  }
  return image;
}

}  // namespace kiln::detail
