#pragma once

#include "cli/stored_model.hpp"

namespace kiln::cli {

/// A model of pictures, rows or arrays, and the flags that complete it.
class TrainedModel {
 public:
  TrainedModel(StoredModel stored, const WeightsFlags& flags);

  const ModelCard& card() const { return card_; }
  /// Reads inputs as the training data was read.
  const data::OpenOptions& open_options() const { return open_options_; }

  /// A sample [C, ...] as the model takes it, whichever way the training data was stored.
  Shape sample_shape(const InputFlags& flags) const;
  /// Maps batches of `samples` to logits, and throws if those are NaN. See `Network::fast_predictor` for `is_fast`.
  std::function<TensorData(const TensorData&)> predictor(const Engine& engine, const data::Samples& samples,
                                                         bool is_fast = false) const;

 private:
  /// Returns whether they have names, and not only numbers.
  bool name_classes(const WeightsFlags& flags);
  void require_fits(const Shape& sample) const;

  std::string path_;
  StoredModel stored_;
  ModelCard card_;
  data::OpenOptions open_options_;
  bool knows_preprocessing_;
};

/// Throws if any of a model's `output` is NaN.
void require_numbers(const TensorData& output, const std::string& weights);

}  // namespace kiln::cli
