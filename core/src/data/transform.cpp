#include "kiln/data/transform.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace kiln::data {
namespace {

using detail::require;

double filter_weight(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (filter == Filter::bilinear) return std::max(0.0, 1 - x);
  // Keys' cubic with a = -1/2.
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/// One axis resized from `input` to `output` cells, of which only `count` from `first` on are wanted.
struct Resizing {
  std::int64_t input;
  std::int64_t output;
  std::int64_t first;
  std::int64_t count;
  Filter filter;

  double scale() const { return static_cast<double>(input) / static_cast<double>(output); }
  /// A wider filter when shrinking is the antialiasing.
  double stretch() const { return std::max(scale(), 1.0); }
  double centre(std::int64_t cell) const { return (static_cast<double>(cell) + 0.5) * scale(); }

  /// The input cells, from and up to, that output cells `from` to `to` read, both included.
  std::pair<std::int64_t, std::int64_t> sources(std::int64_t from, std::int64_t to) const {
    if (input == output) return {from, to + 1};
    const double reach = (filter == Filter::bicubic ? 2 : 1) * stretch();
    return {std::max<std::int64_t>(0, std::llround(centre(from) - reach)),
            std::min<std::int64_t>(input, std::llround(centre(to) + reach))};
  }
  std::pair<std::int64_t, std::int64_t> sources() const { return sources(first, first + count - 1); }
};

/// Resamples the middle axis of f32 [C, H, W], where whole rows can be added at once. `picture` has only the rows that
/// are read.
TensorData resize_rows(const TensorData& picture, const Resizing& axis, bool rounds_to_bytes) {
  if (axis.input == axis.output) return picture;
  const Shape& shape = picture.shape();
  const std::int64_t top = axis.sources().first;
  TensorData result = TensorData::full(shape.with(1, axis.count), 0, DType::f32);
  const float* in = picture.values<float>().data();
  float* out = result.mutable_values<float>().data();
  const std::int64_t width = shape[2];
  for (std::int64_t y = 0; y < axis.count; ++y) {
    const double centre = axis.centre(axis.first + y);
    const auto [first, last] = axis.sources(axis.first + y, axis.first + y);
    const auto weight = [&, stretch = axis.stretch()](std::int64_t row) {
      return filter_weight(axis.filter, (static_cast<double>(row) + 0.5 - centre) / stretch);
    };
    double total = 0;
    for (std::int64_t row = first; row < last; ++row) total += weight(row);
    for (std::int64_t channel = 0; channel < shape[0]; ++channel) {
      float* sums = out + (channel * axis.count + y) * width;
      for (std::int64_t row = first; row < last; ++row) {
        const auto share = static_cast<float>(weight(row) / total);
        const float* source = in + (channel * shape[1] + row - top) * width;
        for (std::int64_t x = 0; x < width; ++x) sums[x] += share * source[x];
      }
      for (std::int64_t x = 0; rounds_to_bytes && x < width; ++x)
        sums[x] = static_cast<float>(static_cast<int>(std::clamp(sums[x] + 0.5F, 0.0F, 255.0F)));
    }
  }
  return result;
}

TensorData resize_part(const TensorData& picture, const Resizing& rows, const Resizing& columns) {
  const auto [top, bottom] = rows.sources();
  const auto [left, right] = columns.sources();
  const Shape needed{picture.shape()[0], bottom - top, right - left};
  const TensorData source = needed == picture.shape() ? picture : picture.crop({0, top, left}, needed);
  const bool is_bytes = picture.dtype() == DType::u8;
  // Pillow does the width first, and rounds in between.
  const TensorData narrowed = resize_rows(source.permute({0, 2, 1}).cast(DType::f32), columns, is_bytes);
  return resize_rows(narrowed.permute({0, 2, 1}), rows, is_bytes).cast(picture.dtype());
}

/// A half goes to the even neighbour, as in torchvision.
std::int64_t central_offset(std::int64_t room) { return room / 2 + (room % 4 == 3 ? 1 : 0); }

void require_picture(std::string_view function, const TensorData& picture) {
  require(picture.shape().rank() == 3 && picture.shape().numel() > 0 &&
              (picture.dtype() == DType::u8 || picture.dtype() == DType::f32),
          "{}: the picture is {}, but must be u8 or f32 [C, H, W] and not empty", function, picture.meta());
}

/// `choose(room)` gives the offset, from 0 to `room`, on each axis that is cropped.
template <class Choose>
TensorData crop_last_axes(const TensorData& sample, const Shape& sizes, const Choose& choose) {
  const Shape& shape = sample.shape();
  require(sizes.rank() <= shape.rank(), "crop: {} has more axes than the sample {}", sizes, shape);
  const Shape block = shape.before(shape.rank() - sizes.rank()) + sizes;
  Dims start;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    require(block[axis] <= shape[axis], "crop: {} is larger than the sample {}", sizes, shape);
    start.push_back(choose(shape[axis] - block[axis]));
  }
  return sample.crop(start, block);
}

/// Copies `part` into `whole`, with its first corner at `start`.
void paste(const TensorData& part, const Dims& start, TensorData& whole) {
  const Shape& shape = part.shape();
  const Dims strides = whole.shape().strides();
  const std::size_t element = size_of(part.dtype());
  const std::size_t line_bytes = static_cast<std::size_t>(shape.size(-1)) * element;
  std::byte* out = whole.mutable_bytes().data();
  for (std::int64_t line = 0; line_bytes > 0 && line < shape.numel() / shape.size(-1); ++line) {
    std::int64_t offset = start[shape.rank() - 1];
    std::int64_t rest = line;
    for (std::size_t axis = shape.rank() - 1; axis-- > 0; rest /= shape[axis])
      offset += (start[axis] + rest % shape[axis]) * strides[axis];
    std::memcpy(out + static_cast<std::size_t>(offset) * element,
                &part.bytes()[static_cast<std::size_t>(line) * line_bytes], line_bytes);
  }
}

}  // namespace

TensorData resize(const TensorData& picture, std::int64_t height, std::int64_t width, Filter filter) {
  require_picture("resize", picture);
  require(height > 0 && width > 0, "resize: the size {} by {} is not positive", height, width);
  return resize_part(picture, {picture.shape()[1], height, 0, height, filter},
                     {picture.shape()[2], width, 0, width, filter});
}

TensorData resize_and_center_crop(const TensorData& picture, std::int64_t side, std::int64_t crop, Filter filter,
                                  bool rounds_down) {
  require_picture("resize", picture);
  require(crop > 0 && crop <= side && side <= INT32_MAX, "resize: cannot crop {} cells from a side of {}", crop, side);
  const std::int64_t shorter = std::min(picture.shape()[1], picture.shape()[2]);
  const auto along = [&](std::size_t axis) {
    const std::int64_t output = picture.shape()[axis] * side / shorter;
    const std::int64_t offset = rounds_down ? (output - crop) / 2 : central_offset(output - crop);
    return Resizing{picture.shape()[axis], output, offset, crop, filter};
  };
  return resize_part(picture, along(1), along(2));
}

TensorData resize_shorter_side(const TensorData& picture, std::int64_t side, Filter filter) {
  require_picture("resize", picture);
  require(side > 0 && side <= INT32_MAX, "resize: the side {} is out of range", side);
  const std::int64_t shorter = std::min(picture.shape()[1], picture.shape()[2]);
  return resize(picture, picture.shape()[1] * side / shorter, picture.shape()[2] * side / shorter, filter);
}

TensorData center_crop(const TensorData& sample, const Shape& sizes) {
  return crop_last_axes(sample, sizes, central_offset);
}

TensorData random_crop(const TensorData& sample, const Shape& sizes, Generator& generator) {
  return crop_last_axes(sample, sizes, [&](std::int64_t room) { return generator.below(room + 1); });
}

TensorData pad_with_zeros(const TensorData& sample, std::int64_t margin) {
  require(sample.shape().rank() > 0 && margin >= 0 && margin <= INT32_MAX, "pad_with_zeros: cannot pad {} by {}",
          sample.shape(), margin);
  Dims sizes = sample.shape().dims();
  for (std::size_t axis = 1; axis < sizes.size(); ++axis) sizes[axis] += 2 * margin;
  TensorData padded = TensorData::full(sizes, 0, sample.dtype());
  paste(sample, Dims{0} + Dims::filled(sizes.size() - 1, margin), padded);
  return padded;
}

TensorData to_float(const TensorData& sample) {
  if (sample.dtype() != DType::u8) return sample.cast(DType::f32);
  TensorData result = TensorData::allocate(sample.shape(), DType::f32);
  std::ranges::transform(sample.values<std::uint8_t>(), result.mutable_values<float>().begin(),
                         [](std::uint8_t byte) { return static_cast<float>(byte) / 255; });
  return result;
}

TensorData normalize(const TensorData& sample, const std::vector<double>& mean, const std::vector<double>& deviation) {
  require(sample.shape().rank() > 0 && std::ssize(mean) == sample.shape()[0] && deviation.size() == mean.size(),
          "normalize: the sample {} needs a mean and a deviation for each channel, but has {} and {}", sample.shape(),
          mean.size(), deviation.size());
  TensorData result = to_float(sample);
  const auto plane = static_cast<std::size_t>(sample.shape().from(1).numel());
  for (std::size_t channel = 0; channel < mean.size(); ++channel) {
    require(deviation[channel] > 0, "normalize: the deviation {} is not positive", deviation[channel]);
    const auto centre = static_cast<float>(mean[channel]);
    const auto spread = static_cast<float>(deviation[channel]);
    for (float& value : result.mutable_values<float>().subspan(channel * plane, plane))
      value = (value - centre) / spread;
  }
  return result;
}

TensorData make_grid(const TensorData& pictures, std::int64_t columns) {
  const Shape& shape = pictures.shape();
  require(shape.rank() == 4 && shape[0] > 0 && columns > 0,
          "make_grid: expected pictures [N, C, H, W] and columns, not {} and {}", shape, columns);
  columns = std::min(columns, shape[0]);
  const std::int64_t rows = (shape[0] + columns - 1) / columns;
  TensorData grid =
      TensorData::full({shape[1], rows * (shape[2] + 1) - 1, columns * (shape[3] + 1) - 1}, 0, pictures.dtype());
  for (std::int64_t i = 0; i < shape[0]; ++i)
    paste(pictures.row(i), {0, i / columns * (shape[2] + 1), i % columns * (shape[3] + 1)}, grid);
  return grid;
}

}  // namespace kiln::data
