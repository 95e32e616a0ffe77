#pragma once

#include "cli/commands.hpp"
#include "kiln/train/report.hpp"

namespace kiln::cli {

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

  io::Metadata metadata() const;
};

/// A weights file, and the flags that complete it.
class TrainedModel {
 public:
  explicit TrainedModel(const WeightsFlags& flags);

  const ModelCard& card() const { return card_; }
  const StateDict& weights() const { return weights_; }
  /// Reads inputs as the training data was read.
  const data::OpenOptions& open_options() const { return open_options_; }

  ModelSpec spec(const Shape& sample) const { return {card_.model, sample, std::ssize(card_.classes)}; }
  /// A sample [C, ...] as the model takes it, whichever way the training data was stored.
  Shape sample_shape(const InputFlags& flags) const;
  /// Maps batches of `samples` to logits, and throws if those are NaN.
  std::function<TensorData(const TensorData&)> predictor(const Engine& engine, const data::Samples& samples) const;

 private:
  void require_fits(const Shape& sample) const;

  std::string path_;
  StateDict weights_;
  ModelCard card_;
  data::OpenOptions open_options_;
  bool knows_preprocessing_;
};

train::Confusion classify(const std::function<TensorData(const TensorData&)>& predictor, const Batches& batches);

}  // namespace kiln::cli
