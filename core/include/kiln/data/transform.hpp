#pragma once

#include "kiln/base/named_enum.hpp"
#include "kiln/base/random.hpp"
#include "kiln/base/tensor_data.hpp"

/// Changes to one sample [C, ...] on the host. `TensorData` itself has `crop`, `flip` and `permute`.
namespace kiln::data {

/// How `resize` weighs the pixels nearby.
enum class Filter : std::uint8_t { bilinear, bicubic };
constexpr auto names_of(Filter) { return names("bilinear", "bicubic"); }

/// Resizes a u8 or f32 picture [C, H, W] with antialiasing, as Pillow does.
TensorData resize(const TensorData& picture, std::int64_t height, std::int64_t width, Filter filter = Filter::bicubic);

/// Keeps the proportions, and makes the shorter side `side` long.
TensorData resize_shorter_side(const TensorData& picture, std::int64_t side, Filter filter = Filter::bicubic);

/// The central square of `crop` cells of `resize_shorter_side`, without computing the rest, which may be huge. Where
/// the centre falls between two cells, it takes the even one as torchvision does, unless it `rounds_down`.
TensorData resize_and_center_crop(const TensorData& picture, std::int64_t side, std::int64_t crop,
                                  Filter filter = Filter::bicubic, bool rounds_down = false);

/// The central part. `sizes` are those of the last axes.
TensorData center_crop(const TensorData& sample, const Shape& sizes);
/// The same at a random offset.
TensorData random_crop(const TensorData& sample, const Shape& sizes, Generator& generator);

/// Adds `margin` zeros on both sides of every axis but the first.
TensorData pad_with_zeros(const TensorData& sample, std::int64_t margin);

/// f32, with bytes divided by 255 and other numbers as they are.
TensorData to_float(const TensorData& sample);

/// `(to_float(sample) - mean) / deviation`, with one entry of each per channel.
TensorData normalize(const TensorData& sample, const std::vector<double>& mean, const std::vector<double>& deviation);

/// Lays pictures [N, C, H, W] out in rows of `columns`, as one picture [C, H, W] with a dark line between them.
TensorData make_grid(const TensorData& pictures, std::int64_t columns);

}  // namespace kiln::data
