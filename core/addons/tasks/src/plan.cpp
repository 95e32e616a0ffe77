// Which model, task and kind of data a run has.

#include "plan.hpp"

#include <filesystem>

#include "data/reading.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::tasks {
namespace {

using detail::option;

/// Only rank 0 may be able to see the run's folder.
std::optional<Json> settings_to_resume(const TrainOptions& options) {
  const std::string checkpoint = options.out.value_or("") + "/checkpoint.safetensors";
  std::string settings;
  if (options.job->rank() == 0 && options.resume && std::filesystem::exists(checkpoint))
    settings = detail::checkpoint_settings(checkpoint).dump();
  settings = detail::broadcast_text(*options.job, settings);
  if (settings.empty()) return std::nullopt;
  return Json::parse(settings);
}

models::ModelSizes sizes_in(const TrainOptions& options) {
  models::ModelSizes sizes = options.sizes;
  sizes.context = options.input.context.value_or(sizes.context);
  return sizes;
}

/// The task that is asked for, or else the one that Kiln trained the last layer of the first weights for.
const Task* named_task(const Plan& plan) {
  if (plan.options.task) return &task_named(*plan.options.task);
  if (!plan.start || !plan.start->is_own || plan.start->card.output_count() == 0) return nullptr;
  const ModelCard& trained = plan.start->card;
  // A table's reader refuses a target of the wrong kind, while any array of classes would pass for amounts.
  const bool has_table = trained.preprocessing && trained.preprocessing->table;
  return !plan.options.new_head || has_table ? &task_of(trained) : nullptr;
}

/// For a table, `plan_for_samples` has a better default.
std::string model_name(const Plan& plan) {
  const TrainOptions& options = plan.options;
  if (options.model) return *options.model;
  if (plan.start && !plan.start->card.model.empty()) return plan.start->card.model;
  if (text::has_json_lines_suffix(options.data)) return "gpt";
  if (plan.task != nullptr && plan.task->targets == data::Task::segmentation) return "unet";
  const bool has_targets = plan.task != nullptr
                               ? plan.task->targets.has_value()
                               : plan.start || options.input.label_column || !is_running_text(options.data);
  return has_targets ? "cnn" : "gpt";
}

/// Whether the data is texts with targets, and not one long text. A .txt file is a table only for a model that needs
/// one.
bool has_labelled_texts(const Plan& plan) {
  const std::string& path = plan.options.data;
  const InputOptions& input = plan.options.input;
  if (!data::has_table_suffix(path)) return std::filesystem::is_directory(path);
  const std::optional<models::TransformersNames>& names = plan.card.architecture().transformers;
  const bool needs_targets = (names && !names->is_decoder) || input.label_column || input.text_column ||
                             plan.card.head() == models::Head::classifier ||
                             (plan.task != nullptr && plan.task->targets);
  return !path.ends_with(".txt") || (needs_targets && data::holds_table(path));
}

/// A pretrained model forgets what it knew at a high rate, and the sooner the larger it is.
double text_learning_rate(const Plan& plan) {
  if (!plan.start) return 3e-3;
  if (plan.options.lora) return 1e-3;
  std::int64_t parameters = 0;
  for (const auto& [name, tensor] : plan.start->weights.file.tensors) parameters += tensor.meta.shape.numel();
  return parameters < 50'000'000 ? 2e-4 : 5e-5;
}

void plan_for_text(Plan& plan) {
  const TrainOptions& options = plan.options;
  require_absent({{"augment", options.augment.flip || options.augment.crop},
                  {"kept_columns", !options.kept_columns.empty()},
                  {"preprocess", options.input.preprocess.has_value()},
                  {"size", options.input.size.has_value()},
                  {"shape", options.input.shape.has_value()},
                  {"channel_axis", options.input.channel_axis.has_value()}},
                 "text");
  detail::require(!detail::lower_case(options.data).ends_with(".json"),
                  "{}: chats and prompts must be in a .jsonl file, with one JSON object on each line", options.data);
  plan.lr = text_learning_rate(plan);
  if (holds_instructions(options.data)) {
    if (!options.task) plan.task = &task_named("language_model");
    detail::require_usage(!plan.task->targets,
                          "{}: {} {} needs a table; a .jsonl file has chats or prompts for a language model",
                          options.data, option("task"), plan.task->name);
    return plan_for_instructions(plan);
  }
  const bool is_labelled = options.task ? plan.task->targets.has_value() : has_labelled_texts(plan);
  if (!is_labelled) {
    if (!options.task) plan.task = &task_named("language_model");
    return plan_for_corpus(plan);
  }
  if (plan.task == nullptr) plan.task = &task_named("classification");
  detail::require_usage(plan.task->targets != data::Task::segmentation, "{} {} does not apply to text", option("task"),
                        plan.task->name);
  plan_for_texts(plan);
}

void require_model_suits(const models::Architecture& row, const Plan& plan) {
  detail::require_usage(plan.task->targets.has_value(), "a {} reads no text, so it cannot be trained as a {}", row.name,
                        plan.task->name);
  const bool needs_dense = plan.task->targets == data::Task::segmentation;
  const bool is_exported = plan.start && plan.start->exported;
  detail::require_usage(row.is_dense == needs_dense || is_exported,
                        "a {} has outputs for each {}, so it cannot be trained for {}", row.name,
                        row.is_dense ? "cell" : "whole sample", plan.task->name);
}

}  // namespace

Plan::Plan(const TrainOptions& given) : options(given), resumed(settings_to_resume(given)), data_name(given.data) {
  if (options.init) {
    start.emplace(*options.init, options.model, sizes_in(options));
    start->give_logits();
  }
  task = named_task(*this);
  card.model = model_name(*this);
  const pretrained::Registered& row = pretrained::architecture_named(card.model);
  if (start) card.config = start->card.config;
  if (row.has_config && !card.has_config()) {
    detail::require_usage(row.new_config && !start, "a {} starts from published weights, which {} names", card.model,
                          option("init"));
    card.config = row.new_config(sizes_in(options));
  }
  if (!row.has_config) options.sizes.require_unused();
  detail::require_not_for_speech(card);

  seed(options.seed);
  if (row.input == models::Input::text) {
    plan_for_text(*this);
  } else {
    if (task == nullptr) task = &task_named(row.usual_task());
    require_model_suits(row, *this);
    plan_for_samples(*this);
  }
  card.task = task->name;
  lr = options.lr.value_or(lr);
  accumulate = options.accumulate.value_or(accumulate);
  workers = options.workers.value_or(workers);
  if (options.lora && start) card.lora_rounds = start->card.lora_rounds;
  // The first weights are loaded into the model that the plan describes.
  if (start) start->card = card;
}

std::optional<data::Task> Plan::asked_targets() const {
  if (!options.task && task->targets == data::Task::classification) return std::nullopt;
  return task->targets;
}

}  // namespace kiln::tasks
