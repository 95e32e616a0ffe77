#include "kiln/data/preprocessing.hpp"

#include <cmath>

namespace kiln::data {
namespace {

/// Grey is repeated, and colour is weighed as in ITU-R BT.601.
TensorData with_channels(const TensorData& picture, std::int64_t channels) {
  if (channels == 0 || channels == picture.shape()[0]) return picture;
  detail::require(channels + picture.shape()[0] == 4, "a picture with {} channels cannot get {}", picture.shape()[0],
                  channels);
  if (channels == 3) return TensorData::stack(std::vector(3, picture.row(0)));
  TensorData grey = TensorData::allocate(picture.shape().with(0, 1), picture.dtype());
  if (picture.dtype() == DType::f32) {
    const std::span<const float> in = picture.values<float>();
    const std::span<float> out = grey.mutable_values<float>();
    for (std::size_t i = 0, n = out.size(); i < n; ++i)
      out[i] = 0.299F * in[i] + 0.587F * in[n + i] + 0.114F * in[2 * n + i];
    return grey;
  }
  const std::span<const std::uint8_t> in = picture.values<std::uint8_t>();
  const std::span<std::uint8_t> out = grey.mutable_values<std::uint8_t>();
  for (std::size_t i = 0, n = out.size(); i < n; ++i)
    out[i] = static_cast<std::uint8_t>((299 * in[i] + 587 * in[n + i] + 114 * in[2 * n + i] + 500) / 1000);
  return grey;
}

}  // namespace

Preprocessing Preprocessing::imagenet() {
  return {.size = 224,
          .crop_share = 0.95,
          .channels = 3,
          .mean = {0.485, 0.456, 0.406},
          .deviation = {0.229, 0.224, 0.225}};
}

TensorData Preprocessing::apply(const TensorData& picture) const {
  detail::require(size >= 0 && size <= 1 << 14 && crop_share >= 0.1 && crop_share <= 1 && darkest < brightest,
                  "{} is out of range", *this);
  TensorData result = picture;
  if (size > 0) {
    const auto side = static_cast<std::int64_t>(static_cast<double>(size) / crop_share);
    if (stretches) result = resize(result, side, side, filter);
    if (!stretches || side > size) result = resize_and_center_crop(result, side, size, filter, rounds_crop_down);
  }
  result = with_channels(result, channels);
  if (result.dtype() == DType::f32 && keeps_depth.value_or(false)) {
    for (float& value : result.mutable_values<float>())
      value = static_cast<float>((value - darkest) / (brightest - darkest));
  }
  return mean.empty() ? to_float(result) : normalize(result, mean, deviation);
}

std::span<const ColumnEncoding> Preprocessing::regression_targets() const {
  if (!table || !table->target) return targets;
  return {&*table->target, table->task == Task::regression ? 1U : 0U};
}

const ColumnEncoding* Preprocessing::regression_target() const {
  return regression_targets().empty() ? nullptr : regression_targets().data();
}

}  // namespace kiln::data
