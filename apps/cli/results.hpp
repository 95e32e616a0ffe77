#pragma once

#include "cli/stored_model.hpp"

namespace kiln::cli {

/// Prints what `predict` gets for each input, and keeps it for --out.
class Results {
 public:
  /// `card` is that of `stored`, with the names of its classes.
  Results(const PredictFlags& flags, const ModelCard& card, const StoredModel& stored);

  void add(const std::string& input, TensorData output);
  void finish() const;

  /// What the numbers are that a model gives.
  enum class Meaning : std::uint8_t { logits, independent_logits, probabilities, scores };

 private:
  void print_classes(const std::string& input, const std::vector<double>& output) const;
  void print_scores(const std::string& input, const std::vector<double>& scores) const;
  /// Prints a regression's output in the units of its target, and returns that.
  TensorData print_value(const std::string& input, const TensorData& output) const;

  const PredictFlags& flags_;
  std::vector<std::string> classes_;
  std::optional<data::ColumnEncoding> target_;
  Meaning meaning_;
  std::vector<TensorData> rows_;
};

}  // namespace kiln::cli
