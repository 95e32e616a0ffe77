#pragma once

#include "kiln/tasks/train.hpp"

namespace kiln::tasks {

/// What the options, the first weights and the data decide about a run. Every process of a job has one.
struct Plan {
  /// Opens the first weights, chooses the model and the task, reads the data, and gives the model a head for it.
  explicit Plan(const TrainOptions& given);

  /// A setting of the run that is resumed, or null.
  const Json* resumed_setting(std::string_view name) const { return resumed ? resumed->find(name) : nullptr; }
  /// Whether the run that is resumed began before validation data was held out. It goes on with the data as it was.
  bool predates_validation_split() const { return resumed && resumed_setting("has_validation_split") == nullptr; }
  /// Whether the scores choose the weights. They must then come from other data than the test split.
  bool needs_validation() const { return (options.restore_best || options.patience) && !predates_validation_split(); }
  /// The task's targets as the readers take them. Unless classes were asked for, they refuse data that looks otherwise.
  std::optional<data::Task> asked_targets() const;
  /// That of the first weights, or else the one of bytes.
  text::Tokenizer tokenizer() const { return start ? start->files.tokenizer() : text::Tokenizer::bytes(); }

  const TrainOptions& options;
  /// The settings of the checkpoint that is resumed, if any.
  std::optional<Json> resumed;
  /// The first weights.
  std::optional<pretrained::StoredModel> start;
  /// Those of their tensors that are left out, and the layers that were added to them.
  nn::LoadOptions load_options;
  std::vector<std::string> new_layers;

  const Task* task = nullptr;
  ModelCard card;
  /// What makes the run's folder a model that Python opens.
  pretrained::FileContents model_files;

  Split train;
  std::optional<Split> validation;
  Split test;
  /// The shape of an input, or for text the least that one batch has.
  Shape sample;
  /// What progress lines call the samples, and what the report calls the data.
  std::string unit = "samples";
  std::string data_name;
  /// Lines about the data, for the user.
  std::vector<std::string> notes;
  /// What must not change about the data when the run is resumed.
  Json data_settings = Json::object();

  std::int64_t epochs = 5;
  std::int64_t batch_size = 64;
  std::int64_t accumulate = 1;
  double lr = 1e-3;
  int workers = 0;
};

// One reader for each kind of data. Each completes the plan.
void plan_for_samples(Plan& plan);
void plan_for_texts(Plan& plan);
void plan_for_corpus(Plan& plan);
void plan_for_instructions(Plan& plan);

/// What those last two share: checks the options and the first weights, and returns the context.
std::int64_t plan_language_model(Plan& plan, std::int64_t usual);
/// Splits each batch into passes that take little memory, if its samples have up to so many `tokens`.
void plan_small_passes(Plan& plan, std::int64_t tokens);

/// Gives the model one output for each class or target of the plan's card. The last layer of the first weights stays,
/// unless a new one is asked for or there is a `misfit`, which tells the user why it cannot.
void fit_head(Plan& plan, const std::optional<std::string>& misfit);

/// Throws at once if a step cannot fit in memory.
void require_step_fits(const Plan& plan, BackendChoice backend);

}  // namespace kiln::tasks
