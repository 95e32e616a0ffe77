#pragma once

#include "cli/commands.hpp"
#include "cli/model_card.hpp"

namespace kiln::cli {

/// The name of the checkpoint's setting that keeps `OpenOptions::rules`.
inline constexpr std::string_view rules_setting = "the rules for reading data";

/// What `train` runs: its flags, completed by the weights that it starts from and by the data.
struct Recipe {
  /// Every process of `job` calls this.
  Recipe(const TrainFlags& flags, train::Communicator& job);

  /// Those of the run that is resumed, if there is one.
  int rules = data::OpenOptions().rules;
  std::optional<StateDict> first_weights;
  data::Splits splits;
  /// Whether the data is a table, and not of pixels.
  bool is_table = false;
  ModelCard card;
  std::int64_t epochs = 5;
  std::int64_t batch_size = 64;
  double lr = 1e-3;
};

}  // namespace kiln::cli
