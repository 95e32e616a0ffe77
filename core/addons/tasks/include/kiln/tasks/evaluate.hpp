#pragma once

#include "kiln/tasks/input_options.hpp"
#include "kiln/tasks/task.hpp"

namespace kiln::tasks {

/// What is scored of data that has no test split.
enum class Part : std::uint8_t {
  automatic,  ///< The tenth that training held out, if this is that data, or else all.
  held_out,   ///< That tenth.
  all,        ///< All of it.
};
constexpr auto names_of(Part) { return names("auto", "held-out", "all"); }

/// The options of `evaluate`.
struct EvalOptions {
  InputOptions input = {};                      ///< How the data is read.
  Part split = Part::automatic;                 ///< For data without a test split.
  std::optional<std::uint64_t> seed = {};       ///< The run's, to find its tenth if the card does not record it.
  std::optional<std::int64_t> batch_size = {};  ///< By default 64, or 16 for a language model.
};

/// How a model did.
struct Evaluation {
  train::Scores scores;                     ///< The loss and the task's metrics.
  std::string summary;                      ///< As in "test accuracy 0.9100, test loss 0.2500".
  std::int64_t samples = 0;                 ///< How many were scored.
  std::optional<std::int64_t> tokens = {};  ///< The same in tokens, for a language model.
  bool has_test_split = true;               ///< Whether the data has one of its own.
  bool is_held_out = false;                 ///< Whether the tenth that training held out was scored.
};

/// Scores `model` on the test split of `data`, which is what `TrainOptions::data` takes.
Evaluation evaluate(const AnyModel& model, const std::string& data, const EvalOptions& options = {});

/// `AnyModel::open` for weights that Kiln did not write: an exported model loses its last softmax, and `data` tells
/// what shape a sample has.
AnyModel open_to_evaluate(BackendChoice backend, pretrained::StoredModel stored, const std::string& data,
                          const InputOptions& input = {}, const nn::LoadOptions& options = {});

}  // namespace kiln::tasks
