#pragma once

#include "cli/training/run.hpp"

namespace kiln::cli {

/// How to train on pictures, rows or arrays: the flags, completed by the first weights and by the data.
struct Recipe {
  /// Every process of the job calls this. It may give the first weights a new head.
  explicit Recipe(Training& training);

  data::Splits splits;
  /// Whether the data is a table, and not of pixels.
  bool is_table = false;
  /// Whether the last layer of the first weights is left out.
  bool skips_head = false;
  Plan plan;

 private:
  void choose_head(Training& training, std::size_t trained_classes);
  void choose_onnx_head(Training& training);
  void choose_model_files(const StoredModel& first);
  void choose_defaults(const TrainFlags& flags);
};

}  // namespace kiln::cli
