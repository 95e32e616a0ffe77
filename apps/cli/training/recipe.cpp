#include "cli/training/recipe.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "kiln/base/table.hpp"

namespace kiln::cli {
namespace {

/// The checkpoint's setting that is 1, or missing, for a run of Kiln 0.1. That knew fewer kinds of picture files.
constexpr std::string_view rules_setting = "the rules for reading data";
constexpr std::string_view preprocessing_setting = "the preprocessing";

bool is_of_first_release(const Training& training) {
  const Json* rules = training.resumed_setting(rules_setting);
  return training.resumed && (rules == nullptr || rules->integer() == 1);
}

/// A run that is resumed reads its table with the columns, classes and scales that it began with.
void take_table_of_run(const Training& training, data::OpenOptions& options) {
  const Json* setting = training.resumed_setting(preprocessing_setting);
  if (setting == nullptr) return;
  const auto saved = from_json<data::Preprocessing>(*setting);
  data::Preprocessing& now = options.preprocessing;
  std::tie(now.table, now.csv_bytes, now.csv_headings) = std::tie(saved.table, saved.csv_bytes, saved.csv_headings);
  if (saved.table) {
    detail::require(saved.table->task == options.task,
                    "cannot resume with other settings: --task was {}, but is now {}", saved.table->task, options.task);
  }
}

data::OpenOptions open_options(const TrainFlags& flags, ModelKind model, const std::optional<ModelCard>& first) {
  data::OpenOptions options = flags.input.options(model, first ? first->open_options() : data::OpenOptions());
  options.augmentation = {.flip = std::ranges::count(flags.augment, "flip") > 0,
                          .crop = std::ranges::count(flags.augment, "crop") > 0};
  options.seed = flags.seed;
  options.label_column = flags.label_column;
  options.ignored_columns = flags.ignored_columns;
  options.kept_columns = flags.kept_columns;
  std::optional<data::TableEncoding>& table = options.preprocessing.table;
  options.task = flags.task ? parse_enum<data::Task>(*flags.task) : table ? table->task : data::Task::classification;
  if (table && flags.new_head) table->target.reset();
  if (table && table->target && table->task != options.task)
    throw UsageError(
        detail::text("{} was trained for {}, so another --task needs --new-head", *flags.init, table->task));
  return options;
}

/// Data that has only some of the trained classes keeps their numbers.
data::Splits open_for_classes(const TrainFlags& flags, data::OpenOptions options,
                              const std::vector<std::string>& trained) {
  data::Splits splits = data::open_splits(flags.data, options);
  if (trained.empty() || splits.classes == trained) return splits;
  const std::set<std::string> known(trained.begin(), trained.end());
  const auto unknown =
      std::ranges::find_if(splits.classes, [&](const std::string& name) { return !known.contains(name); });
  if (unknown != splits.classes.end()) {
    if (splits.classes.size() == trained.size())
      options.on_warning(detail::text(
          "{} was not trained on the class '{:.40}'; --new-head starts the last layer afresh", *flags.init, *unknown));
    return splits;
  }
  options.classes = trained;
  options.on_warning = [](const std::string&) {};  // they have been given once
  splits = data::open_splits(flags.data, options);
  splits.classes = trained;
  return splits;
}

void require_two_classes(const TrainFlags& flags, const data::Splits& splits) {
  std::set<std::int64_t> found(splits.train.labels().begin(), splits.train.labels().end());
  found.insert(splits.test.labels().begin(), splits.test.labels().end());
  if (found.size() != 1 || (flags.init && splits.classes.size() > 1)) return;
  detail::fail(
      "{}: every sample has the class '{:.80}', so there is nothing to learn; pictures need a folder for each class, "
      "and a table may need --label-column",
      flags.data, splits.classes.at(static_cast<std::size_t>(*found.begin())));
}

std::string new_head_note(std::size_t trained_classes, std::int64_t outputs) {
  if (trained_classes == 0) return "the model has no classes yet, so it got a new last layer";
  return detail::text("the model has {} classes and the data {}, so its last layer was replaced",
                      detail::grouped_digits(static_cast<std::int64_t>(trained_classes)),
                      detail::grouped_digits(outputs));
}

std::string sizes_of(const data::Splits& splits) {
  using detail::grouped_digits;
  return detail::text("{} samples to train on, {}{} to test on; each is {}{}", grouped_digits(splits.train.size()),
                      splits.validation ? grouped_digits(splits.validation->size()) + " to validate on, " : "",
                      grouped_digits(splits.test.size()), splits.train.sample_shape(),
                      splits.classes.empty() ? "" : detail::text(", of {} classes", splits.classes.size()));
}

Json settings_of(const Training& training, const data::Splits& splits) {
  // Earlier releases had no encoding for a table of plain numbers.
  data::Preprocessing preprocessing = splits.preprocessing;
  const Json* saved = training.resumed_setting(preprocessing_setting);
  if (saved != nullptr && !from_json<data::Preprocessing>(*saved).table) preprocessing.table.reset();
  const std::uint64_t validation = splits.validation ? splits.validation->fingerprint() : 0;
  return Json::object(
      {{rules_setting, is_of_first_release(training) ? 1 : 2},
       {preprocessing_setting, to_json(preprocessing)},
       {"the sample shape", to_json(splits.train.sample_shape())},
       {"the stored shape", to_json(splits.train.samples().stored_shape())},
       {"the checksum of --data",
        detail::text("{:016x}", splits.train.fingerprint() + 3 * splits.test.fingerprint() + 5 * validation)}});
}

}  // namespace

Recipe::Recipe(Training& training) {
  const TrainFlags& flags = training.flags;
  const bool is_oldest = is_of_first_release(training);
  std::optional<ModelCard> first;
  if (!is_oldest && training.first && training.first->names_its_model) first = training.first->card;
  ModelCard& card = plan.card;
  card.model = flags.model ? parse_enum<ModelKind>(*flags.model) : first ? first->model : ModelKind::cnn;

  data::OpenOptions options = open_options(flags, card.model, first);
  take_table_of_run(training, options);
  options.needs_validation = training.needs_validation();
  if (training.job.rank() != 0) options.on_warning = [](const std::string&) {};
  if (is_oldest) {
    splits = detail::open_splits_of_first_release(flags.data, options);
  } else {
    splits = open_for_classes(flags, options, first && !flags.new_head ? first->classes : std::vector<std::string>());
    require_two_classes(flags, splits);
  }

  is_table = splits.preprocessing.table && splits.preprocessing.table->scaling == data::Scaling::standardised;
  if (is_table && !flags.model && !first && flags.input.shape.empty()) card.model = ModelKind::mlp;
  card.sample_shape = splits.train.sample_shape();
  card.classes = splits.classes;
  card.preprocessing = splits.preprocessing;
  card.stored_shape = splits.train.samples().stored_shape();
  if (splits.is_test_held_out) card.held_out = {flags.seed, splits.test.fingerprint()};

  for (const std::string& note : splits.notes) plan.notes.push_back(with_flag_names(note));
  plan.notes.push_back(sizes_of(splits));
  plan.data_settings = settings_of(training, splits);
  plan.unit = is_table ? "rows" : facts_of(card.model).spatial_axes == 3 ? "volumes" : "images";
  if (splits.validation) plan.validation_name = "val";
  choose_head(training, first ? first->classes.size() : 0);
  choose_defaults(flags);
  if (training.first && training.first->has_config()) choose_model_files(*training.first);
}

void Recipe::choose_model_files(const StoredModel& first) {
  if (facts_of(plan.card.model).has_config) {
    plan.model_files = first.files.files_for(plan.config, splits.preprocessing);
  } else if (!splits.classes.empty()) {
    plan.model_files["config.json"] = pretrained::config_file(pretrained::with_timm_training(
        first.weights.config, splits.classes, splits.preprocessing, splits.train.sample_shape()));
  }
}

void Recipe::choose_head(Training& training, std::size_t trained_classes) {
  std::optional<StoredModel>& first = training.first;
  if (first && first->onnx_file) return choose_onnx_head(training);
  // A published model's head is for other classes than the user's.
  const bool is_published = first && first->has_config();
  skips_head = training.flags.new_head || (is_published && std::cmp_not_equal(trained_classes, splits.outputs()));
  if (skips_head && !training.flags.new_head) plan.notes.push_back(new_head_note(trained_classes, splits.outputs()));
  if (!facts_of(plan.card.model).has_config) return;
  detail::require(!splits.classes.empty(), "a {} cannot be trained for regression", plan.card.model);
  if (std::exchange(skips_head, false))
    first->weights = pretrained::with_new_classifier(first->weights, splits.classes, &plan.new_layers);
  plan.config = pretrained::with_head(first->weights.config, models::Head::classifier, splits.classes);
}

void Recipe::choose_onnx_head(Training& training) {
  StoredModel& first = *training.first;
  detail::require(!splits.classes.empty(), "an ONNX model cannot be trained for regression");
  const onnx::Port& input = first.onnx_file->graph.inputs()[0];
  const Dims taken = input.shape.value_or(Dims());
  const Shape sample = splits.train.sample_shape();
  const auto matches = [](std::int64_t declared, std::int64_t size) { return declared < 0 || declared == size; };
  detail::require(taken.size() != 4 || std::ranges::equal(std::span(taken).subspan(1), sample, matches),
                  "a sample is {}, but {} takes {:.200}; --size or --preprocess imagenet resizes pictures", sample,
                  first.files.name(), to_string(input));
  const std::set<std::string>& fixed = first.onnx_file->graph.fixed_parameters();
  if (!fixed.empty())
    plan.notes.push_back(detail::text("{} tensors are taken for statistics or settings, and are not trained: {:.200}",
                                      fixed.size(), fmt::format("{}", fmt::join(fixed, ", "))));
  if (!training.flags.new_head && first.class_count() == splits.outputs()) return;
  if (!training.flags.new_head)
    plan.notes.push_back(new_head_note(static_cast<std::size_t>(first.class_count().value_or(0)), splits.outputs()));
  onnx::File file = *first.onnx_file;
  for (const auto& [name, tensor] : std::exchange(first.weights.file.tensors, {}))
    file.parameters[name] = tensor.read();
  first.onnx_file = std::make_shared<const onnx::File>(
      detail::in_context(first.files.name(), [&] { return file.as_classifier(splits.outputs()); }));
}

void Recipe::choose_defaults(const TrainFlags& flags) {
  // A pretrained transformer forgets what it knew at a higher rate, and needs much memory for each sample.
  const bool is_transformer = facts_of(plan.card.model).has_config;
  plan.batch_size = flags.batch_size.value_or(is_transformer ? 16 : is_table ? 32 : plan.batch_size);
  plan.lr = flags.lr.value_or(is_transformer && !flags.lora ? 5e-5 : is_table ? 3e-3 : plan.lr);
  // Five epochs of a small table are too few steps to learn anything.
  constexpr std::int64_t enough_steps = 1000;
  const std::int64_t steps_per_epoch = (splits.train.size() + plan.batch_size - 1) / plan.batch_size;
  plan.epochs = flags.epochs.value_or(
      is_table ? std::clamp<std::int64_t>(enough_steps / steps_per_epoch, plan.epochs, 100) : plan.epochs);
}

}  // namespace kiln::cli
