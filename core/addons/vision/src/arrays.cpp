#include <algorithm>
#include <cmath>

#include "kiln/data/transform.hpp"
#include "sources.hpp"

namespace kiln::detail::vision {
namespace {

constexpr std::int64_t most_colour_channels = 4;
constexpr std::int64_t elements_per_scan = 1 << 22;

/// How a stored row becomes [C, ...].
struct RowLayout {
  Shape stored;
  bool has_channels_last = false;
  bool lacks_channels = false;

  Shape shape() const {
    return has_channels_last ? stored.from(stored.rank() - 1) + stored.before(stored.rank() - 1) : stored;
  }
};

/// A flat row is a square grey picture if it can be, else a line.
Shape unflattened(std::int64_t features, std::size_t axes) {
  const std::int64_t side = std::llround(std::sqrt(static_cast<double>(features)));
  return axes == 2 && side * side == features ? Shape{side, side} : Shape(Dims::filled(axes - 1, 1) + Dims{features});
}

RowLayout layout_of(Shape row, const OpenOptions& options) {
  const std::size_t axes = options.spatial_axes;
  if (options.shape && row.rank() == 1) {
    require(options.shape->numel() == row.numel(), "a sample has {} numbers, but the shape {} needs {}", row.numel(),
            *options.shape, options.shape->numel());
    row = *options.shape;
  }
  if (row.rank() == 1) row = unflattened(row[0], axes);
  if (row.rank() == axes) return {.stored = Shape{1} + row, .lacks_channels = true};
  require(row.rank() == axes + 1, "a sample is {}, but the model takes {} spatial axes, with or without channels", row,
          axes);
  const data::ChannelAxis given = options.preprocessing.channel_axis;
  const bool looks_last = row[axes] <= most_colour_channels && row[0] > most_colour_channels;
  return {row, given == data::ChannelAxis::automatic ? looks_last : given == data::ChannelAxis::last};
}

class ArraySamples final : public data::Samples {
 public:
  ArraySamples(NamedArray images, const OpenOptions& options, std::vector<std::int64_t> lines)
      : images_(std::move(images)), lines_(std::move(lines)), preprocessing_(options.preprocessing) {
    const Shape& all = images_.rows.shape();
    in_context(images_.file, [&] {
      require(all.rank() >= 2 && all.numel() > 0, "the array is {}, but must be [samples, ...] and not empty", all);
      layout_ = layout_of(all.from(1), options);
      require(!is_picture() || (images_.rows.dtype() == DType::u8 && options.spatial_axes == 2 &&
                                layout_.shape()[0] % 2 == 1 && layout_.shape()[0] <= 3),
              "resizing and ImageNet's preprocessing need 8-bit grey or RGB pictures, but a sample is {} {}",
              images_.rows.dtype(), layout_.shape());
      scan();
    });
  }

  std::int64_t size() const override { return images_.rows.shape()[0]; }
  Shape shape() const override {
    if (!is_picture()) return layout_.shape();
    const std::int64_t channels = preprocessing_.channels > 0 ? preprocessing_.channels : layout_.shape()[0];
    return {channels, preprocessing_.size, preprocessing_.size};
  }
  Shape stored_shape() const override { return layout_.stored.from(layout_.lacks_channels ? 1 : 0); }
  std::uint64_t fingerprint() const override { return fingerprint_; }

  std::string name(std::int64_t index) const override {
    return lines_.empty() ? text("row {}", index) : text("line {}", lines_[static_cast<std::size_t>(index)]);
  }

  TensorData get(std::int64_t index, const data::Augmentation& augmentation) const override {
    const TensorData sample = channels_first(images_.rows.rows(index, 1)).row(0);
    return augment(is_picture() ? preprocessing_.apply(sample) : data::to_float(sample), augmentation);
  }

  TensorData get_batch(std::span<const std::int64_t> indices) const override {
    if (is_picture()) return Samples::get_batch(indices);
    if (images_.rows.dtype() == DType::u8 && !layout_.has_channels_last) return scaled_bytes(indices);
    std::vector<TensorData> rows;
    rows.reserve(indices.size());
    for (const std::int64_t index : indices) rows.push_back(images_.rows.rows(index, 1));
    return data::to_float(channels_first(TensorData::stack(rows)));
  }

 private:
  bool is_picture() const { return preprocessing_.size > 0; }

  /// The commonest batch in one pass, since a small model would wait for three.
  TensorData scaled_bytes(std::span<const std::int64_t> indices) const {
    TensorData batch = TensorData::allocate(Shape{std::ssize(indices)} + layout_.stored, DType::f32);
    float* out = batch.mutable_values<float>().data();
    for (const std::int64_t index : indices) {
      const TensorData row = images_.rows.rows(index, 1);
      out = std::ranges::transform(row.values<std::uint8_t>(), out, [](std::uint8_t byte) {
              return static_cast<float>(byte) / 255;
            }).out;
    }
    return batch;
  }

  TensorData channels_first(const TensorData& rows) const {
    const std::size_t rank = layout_.stored.rank();
    const TensorData batch = rows.reshape(rows.shape().before(1) + layout_.stored);
    return layout_.has_channels_last ? batch.permute(Dims{0, static_cast<std::int64_t>(rank)} + Dims::range(1, rank))
                                     : batch;
  }

  /// One pass over the data, in pieces, so that a NaN is found before training and not hours into it.
  void scan() {
    const std::int64_t row_size = layout_.stored.numel();
    const std::int64_t step = std::max<std::int64_t>(1, elements_per_scan / row_size);
    for (std::int64_t first = 0; first < size(); first += step) {
      const TensorData piece = images_.rows.rows(first, std::min(step, size() - first));
      fingerprint_ = mix_fingerprint(fingerprint_, piece.bytes());
      if (!is_float(piece.dtype())) continue;
      const TensorData narrow = piece.cast(DType::f32);
      const std::span<const float> values = narrow.values<float>();
      const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
      if (bad != values.end())
        fail("{} holds {}; expected finite numbers", name(first + (bad - values.begin()) / row_size),
             std::isnan(*bad) ? "NaN" : "an infinity");
    }
  }

  NamedArray images_;
  std::vector<std::int64_t> lines_;
  data::Preprocessing preprocessing_;
  RowLayout layout_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace

TensorData augment(TensorData sample, const data::Augmentation& augmentation) {
  if (augmentation == data::Augmentation{}) return sample;
  return augment(std::move(sample), augmentation, next_generator());
}

TensorData augment(TensorData sample, const data::Augmentation& augmentation, Generator generator) {
  if (augmentation.crop) {
    const Shape plane = sample.shape().from(1);
    sample = data::random_crop(data::pad_with_zeros(sample, std::ranges::min(plane) / 8), plane, generator);
  }
  return augmentation.flip && generator.below(2) == 1 ? sample.flip(-1) : sample;
}

std::shared_ptr<const data::Samples> array_samples(NamedArray images, const OpenOptions& options,
                                                   std::vector<std::int64_t> lines) {
  return std::make_shared<ArraySamples>(std::move(images), options, std::move(lines));
}

}  // namespace kiln::detail::vision
