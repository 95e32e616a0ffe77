#include <algorithm>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "html.hpp"
#include "kiln/data/transform.hpp"
#include "kiln/io/image.hpp"

namespace kiln {
namespace {

std::string base64(const std::string& bytes) {
  namespace iterators = boost::archive::iterators;
  using Encoder = iterators::base64_from_binary<iterators::transform_width<std::string::const_iterator, 6, 8>>;
  return std::string(Encoder(bytes.begin()), Encoder(bytes.end())) + std::string((3 - bytes.size() % 3) % 3, '=');
}

}  // namespace

std::string detail::html::thumbnail_url(const TensorData& picture) {
  TensorData sample = data::to_float(picture);
  constexpr std::int64_t longest_side = 128;
  if (sample.shape().rank() == 4)
    sample = data::center_crop(sample, sample.shape().from(1).with(0, 1))
                 .reshape(sample.shape().before(1) + sample.shape().from(2));
  if (sample.shape()[0] != 3) sample = sample.rows(0, 1);
  const auto [low, high] = std::ranges::minmax(sample.values<float>());
  if (low < 0 || high > 1) {  // it was normalised, or never was a picture
    for (float& value : sample.mutable_values<float>()) value = (value - low) / (high - low);
  }
  const std::int64_t longest = std::ranges::max(sample.shape().from(1));
  const auto shrunk = [&](std::size_t axis) {
    return std::max<std::int64_t>(1, sample.shape()[axis] * longest_side / longest);
  };
  if (longest > longest_side) sample = data::resize(sample, shrunk(1), shrunk(2));
  return "data:image/png;base64," + base64(io::encode_png(sample));
}

TensorData report::coloured(const TensorData& mask) {
  const std::vector<std::int64_t> classes = mask.to_vector<std::int64_t>();
  TensorData picture = TensorData::allocate(Shape{3} + mask.shape(), DType::u8);
  std::uint8_t* out = picture.mutable_values<std::uint8_t>().data();
  // Each channel steps around its range at a pace of its own, so that neighbouring classes differ much.
  for (const std::int64_t pace : {230, 159, 77}) {
    for (const std::int64_t number : classes)
      *out++ = static_cast<std::uint8_t>(number < 0 ? 128 : number * pace % 256);
  }
  return picture;
}

}  // namespace kiln
