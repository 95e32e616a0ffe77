#pragma once

#include "kiln/data/preprocessing.hpp"
#include "kiln/io/stored_tensors.hpp"
#include "kiln/models/architecture.hpp"

namespace kiln::pretrained {

struct Registered;

/// The tenth of its data that a run tested on, for want of a test split.
struct HeldOut {
  static constexpr std::string_view type_name = "HeldOut";
  std::uint64_t seed = 0;         ///< What chose it.
  std::uint64_t fingerprint = 0;  ///< Tells whether other data is the same.
};

/// What a model's numbers are, if its file has more than the last layer.
enum class Outputs : std::uint8_t {
  logits,         ///< Or a regression's values.
  probabilities,  ///< Of each class by itself.
  scores,         ///< Anything else.
};

/// All that is known of a model beside its tensors. A weights file has each field but the last three in its metadata,
/// as "kiln.FIELD": `model` and `task` as they are, and the others as JSON.
struct ModelCard {
  /// The name of its architecture.
  std::string model = {};
  /// The name of the task that it was trained for. It may be empty for a language model, or without a head.
  std::string task = {};
  /// Its config.json, if that gives its sizes. Otherwise `sample_shape` and `output_count` do.
  Json config = {};
  /// That of a sample in training, [C, ...]. Text has none.
  std::optional<Shape> sample_shape = {};
  /// How the training data lay in its file, which may be channels-last or before resizing.
  std::optional<Shape> stored_shape = {};
  /// The name of each output; empty for a regression.
  std::vector<std::string> classes = {};
  /// What turns a file into its input, and a regression's output into values. Foreign weights may not say.
  std::optional<data::Preprocessing> preprocessing = {};
  /// Set if the data had no test split.
  std::optional<HeldOut> held_out = {};
  /// The column that a model of text read, if that was not "text".
  std::optional<std::string> text_column = {};
  /// The column that it predicted, if that was not "label".
  std::optional<std::string> label_column = {};
  /// How many rounds of LoRA its weights have behind them, if any. An adapter counts its own, so it is never applied
  /// twice.
  std::optional<std::int64_t> lora_rounds = {};
  /// It follows from an exported model's file or from a published model's config.
  Outputs outputs = Outputs::logits;
  /// False if nothing names the classes, so that `classes` only numbers them.
  bool has_class_names = true;
  /// Set for an exported model of text that has a tokenizer beside it. It follows from the model's outputs.
  std::optional<models::Head> exported_text_head = {};

  /// Reads the card of a weights file that Kiln wrote.
  static ModelCard from(const io::Metadata& metadata);
  /// The reverse.
  io::Metadata metadata() const;

  /// Whether a config gives its sizes.
  bool has_config() const { return config != Json(); }
  /// Its row in the registry.
  const Registered& architecture() const;
  /// What stands on its body. A model of samples without a config has a classifier, whatever its task.
  models::Head head() const;
  /// What a regression predicts; empty for any other task.
  std::span<const data::ColumnEncoding> regression_targets() const;
  /// The number of its classes or of those targets.
  std::int64_t output_count() const;
};

}  // namespace kiln::pretrained

namespace kiln::detail {
/// Throws a `UsageError` for a model of speech, which only transcribes.
void require_not_for_speech(const pretrained::ModelCard& card);
}  // namespace kiln::detail
