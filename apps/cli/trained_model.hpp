#pragma once

#include "cli/commands.hpp"
#include "cli/model_card.hpp"

namespace kiln::cli {

/// A weights file, and the flags that complete it.
class TrainedModel {
 public:
  explicit TrainedModel(const WeightsFlags& flags);

  const ModelCard& card() const { return card_; }
  const StateDict& weights() const { return weights_; }
  /// Reads inputs as the training data was read.
  const data::OpenOptions& open_options() const { return open_options_; }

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

}  // namespace kiln::cli
