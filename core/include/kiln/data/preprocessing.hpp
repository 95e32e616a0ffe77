#pragma once

#include "kiln/data/table_encoding.hpp"
#include "kiln/data/transform.hpp"

namespace kiln::data {

/// Where an array has its channels.
enum class ChannelAxis : std::uint8_t { automatic, first, last };
constexpr auto names_of(ChannelAxis) { return names("auto", "first", "last"); }

/// What turns a file into a model's input. It is saved with the weights, so that prediction repeats it.
struct Preprocessing {
  static constexpr std::string_view type_name = "Preprocessing";
  /// For pictures: the side of the central square that is kept, or 0 to leave the size alone.
  std::int64_t size = 0;
  /// Pictures are first resized so that the square is this share of the shorter side.
  double crop_share = 1;
  /// For pictures: 1 or 3, or 0 to let the files decide.
  std::int64_t channels = 0;
  /// Subtracted from each channel; empty if there is no normalisation.
  std::vector<double> mean = {};
  /// Each channel is then divided by this.
  std::vector<double> deviation = {};
  /// What earlier releases stored about a table: whether it holds pixels. It becomes part of `table` when it is used.
  std::optional<bool> csv_bytes = {};
  /// Likewise, the features' headings.
  std::vector<std::string> csv_headings = {};
  /// For arrays.
  ChannelAxis channel_axis = ChannelAxis::automatic;
  /// For tables. If it is not set, the training rows decide.
  std::optional<TableEncoding> table = {};
  /// Whether pictures of more than 8 bits keep them. If it is not set, the training pictures decide.
  std::optional<bool> keeps_depth = {};
  /// The value of such a picture that becomes 0.
  double darkest = 0;
  /// The value that becomes 1.
  double brightest = 1;
  /// How pictures are resized.
  Filter filter = Filter::bicubic;
  /// Whether the picture is stretched to a square before it is cropped.
  bool stretches = false;
  /// Whether a crop between two cells takes the first, as in transformers. timm and torchvision take the even one.
  bool rounds_crop_down = false;
  /// For a regression that has no `table`: how each target is standardised. If it is empty, the training data decides.
  std::vector<ColumnEncoding> targets = {};

  /// That of timm's ImageNet models.
  static Preprocessing imagenet();

  /// A picture [C, H, W] as the model takes it, in f32. It is u8, or f32 as `io::read_image_at_full_depth` gives it.
  TensorData apply(const TensorData& picture) const;
  /// What a regression predicts, from `table` or `targets`. It is empty for any other task.
  std::span<const ColumnEncoding> regression_targets() const;
  /// The first of those, or null.
  const ColumnEncoding* regression_target() const;
};

}  // namespace kiln::data
