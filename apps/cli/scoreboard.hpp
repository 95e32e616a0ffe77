#pragma once

#include <variant>

#include "cli/engine.hpp"
#include "cli/model_card.hpp"
#include "kiln/train/report.hpp"

namespace kiln::cli {

/// The test figures of a classifier or of a regression.
struct Scoreboard {
  explicit Scoreboard(const ModelCard& card);

  void add(const TensorData& output, const TensorData& target);
  void add_all(const std::function<TensorData(const TensorData&)>& predictor, const Batches& batches);

  /// As in "test accuracy 0.9100, test loss 0.2500".
  std::string summary() const;
  /// An object with "test_loss" and the like, followed by the members of `more`.
  Json json(const Json& more = Json::object()) const;

  std::variant<train::Confusion, train::Predictions> results;
};

}  // namespace kiln::cli
