#pragma once

#include "cli/catalogue.hpp"
#include "kiln/data/vision.hpp"
#include "kiln/io/weights.hpp"

namespace kiln::cli {

/// The tenth that training held out for want of a test split.
struct HeldOut {
  static constexpr std::string_view type_name = "HeldOut";
  std::uint64_t seed = 0;
  std::uint64_t fingerprint = 0;
};

/// What a weights file says about its model, beside the tensors.
struct ModelCard {
  static constexpr std::string_view type_name = "ModelCard";
  ModelKind model = ModelKind::cnn;
  /// Unknown for weights that Kiln did not write.
  std::optional<Shape> sample_shape = {};
  std::vector<std::string> classes = {};
  /// Nothing says what weights that Kiln did not write expect.
  std::optional<data::Preprocessing> preprocessing = {};
  /// How the training data lay in its file, which may be channels-last or before resizing.
  std::optional<Shape> stored_shape = {};
  std::optional<HeldOut> held_out = {};
  /// Those that a text classifier was told to read.
  std::optional<std::string> text_column = {};
  std::optional<std::string> label_column = {};

  static ModelCard from(const io::Metadata& metadata);
  /// With `config`, the weights need no config.json beside them.
  io::Metadata metadata(const Json& config) const;

  const data::ColumnEncoding* regression_target() const {
    return preprocessing ? preprocessing->regression_target() : nullptr;
  }
  ModelSpec spec(const Shape& sample, const Json& config) const;
  /// These read data as the training data was read, but for its classes.
  data::OpenOptions open_options() const;
};

}  // namespace kiln::cli
