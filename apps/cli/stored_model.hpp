#pragma once

#include "cli/commands.hpp"
#include "cli/model_card.hpp"
#include "kiln/onnx/graph.hpp"
#include "kiln/pretrained/text_model.hpp"

namespace kiln::cli {

/// What --weights or --init names, with the card that its metadata or its config gives. No tensor has been read yet.
struct StoredModel {
  /// `model` is the flag of that name. `gpt` and `context` give the sizes of a lone file of `--model gpt`.
  StoredModel(const std::string& source, const std::optional<std::string>& model, const GptFlags& gpt = {},
              std::int64_t context = usual_context);

  /// The card, for weights that must say or be told which model they are.
  const ModelCard& required_card() const;
  bool has_config() const { return weights.config.type() != Json::Type::null; }
  models::Head head() const { return has_config() ? pretrained::head_of(weights.config) : models::Head::classifier; }

  /// Has an ONNX model end in logits, as training and scoring need; see `onnx::File::as_classifier`.
  void give_logits();
  /// Refuses an output path that is one of the model's files.
  void require_not_its_file(const std::string& output) const;

  /// Builds the model of `spec`, and reads the weights into it.
  std::unique_ptr<Network> load(const Engine& engine, const ModelSpec& spec, const OptimizerSpec& optimizer = {},
                                nn::LoadOptions options = {}) const;
  /// The same for a model of text.
  std::unique_ptr<Network> load_for_text(const Engine& engine, const OptimizerSpec& optimizer = {}) const;
  /// That model with its tokenizer.
  pretrained::TextModel text_model(const Engine& engine) const;

  /// The number of a classifier's outputs, if its last layer or its file tells.
  std::optional<std::int64_t> class_count() const;

  pretrained::Files files;
  /// An ONNX model. `weights` are then empty, or replace its parameters.
  std::shared_ptr<const onnx::File> onnx_file;
  pretrained::Weights weights;
  /// Empty if neither the files nor a flag name the model.
  std::optional<ModelCard> card;
  /// Whether the files name it.
  bool names_its_model = false;

 private:
  void open_onnx();
};

bool is_onnx(const std::string& path);

/// A config's entry for the number of tokens.
std::int64_t vocabulary_size(const Json& config);

}  // namespace kiln::cli
