// Training on pictures, rows and arrays.

#include <fmt/ranges.h>

#include <set>

#include "kiln/base/machine.hpp"
#include "kiln/base/table.hpp"
#include "plan.hpp"
#include "reading.hpp"

namespace kiln::tasks {
namespace {

using detail::grouped_digits;
using detail::option;

/// Kiln 0.1 knew fewer kinds of picture files, and its runs go on with those.
bool is_of_first_release(const Plan& plan) {
  const Json* rules = plan.resumed_setting("data_rules");
  return plan.resumed && (rules == nullptr || rules->integer() == 1);
}

/// A run that is resumed reads its table with the columns, classes and scales that it began with.
void take_table_of_run(const Plan& plan, data::Preprocessing& now) {
  const Json* setting = plan.resumed_setting("preprocessing");
  if (setting == nullptr) return;
  const auto saved = from_json<data::Preprocessing>(*setting);
  std::tie(now.table, now.csv_bytes, now.csv_headings) = std::tie(saved.table, saved.csv_bytes, saved.csv_headings);
  if (saved.table) {
    detail::require(saved.table->task == plan.task->targets,
                    "cannot resume with other settings: {} was {}, but is now {}", option("task"), saved.table->task,
                    plan.task->name);
  }
}

/// `trained` has only a model's name if nothing was trained before.
data::OpenOptions training_options(const Plan& plan, const ModelCard& trained) {
  const TrainOptions& given = plan.options;
  data::OpenOptions options = open_options(trained, given.input);
  options.augmentation = given.augment;
  options.seed = given.seed;
  options.label_column = given.input.label_column;
  options.ignored_columns = given.ignored_columns;
  options.kept_columns = given.kept_columns;
  options.task = plan.asked_targets();
  options.needs_validation = plan.needs_validation();
  if (given.job->rank() != 0) options.on_warning = [](const std::string&) {};
  if (given.new_head) {
    options.preprocessing.targets.clear();
    if (options.preprocessing.table) options.preprocessing.table->target.reset();
  }
  take_table_of_run(plan, options.preprocessing);
  return options;
}

/// Data that has only some of the trained classes keeps their numbers.
data::Splits open_for_classes(const Plan& plan, data::OpenOptions options, const std::vector<std::string>& trained) {
  data::Splits splits = data::open_splits(plan.options.data, options);
  if (trained.empty() || splits.classes.empty() || splits.classes == trained) return splits;
  const std::set<std::string> known(trained.begin(), trained.end());
  const auto unknown =
      std::ranges::find_if(splits.classes, [&](const std::string& name) { return !known.contains(name); });
  if (unknown != splits.classes.end()) {
    if (splits.classes.size() == trained.size() && plan.options.job->rank() == 0) {
      detail::warn(plan.options.input.on_warning,
                   detail::text("{} was not trained on the class '{:.40}'; {} starts the last layer afresh",
                                plan.start->files.name(), *unknown, option("new_head")));
    }
    return splits;
  }
  options.classes = trained;
  options.on_warning = [](const std::string&) {};  // they have been given once
  splits = data::open_splits(plan.options.data, options);
  if (plan.task->targets == data::Task::classification) splits.classes = trained;
  return splits;
}

void require_two_classes(const Plan& plan, const data::Splits& splits) {
  if (plan.task->targets == data::Task::segmentation) {
    detail::require(splits.classes.size() > 1,
                    "{}: all cells of the masks have one class, so there is nothing to learn", plan.options.data);
  }
  std::set<std::int64_t> found(splits.train.labels().begin(), splits.train.labels().end());
  found.insert(splits.test.labels().begin(), splits.test.labels().end());
  if (found.size() != 1 || (plan.start && splits.classes.size() > 1)) return;
  detail::fail(
      "{}: every sample has the class '{:.80}', so there is nothing to learn; pictures need a folder for each class, "
      "and a table may need {}",
      plan.options.data, splits.classes.at(static_cast<std::size_t>(*found.begin())), option("label_column"));
}

data::Splits read_samples(const Plan& plan) {
  const bool has_card = plan.start && plan.start->names_its_model() && !is_of_first_release(plan);
  ModelCard trained = has_card ? plan.start->card : ModelCard();
  if (trained.model != plan.card.model) trained.config = {};
  trained.model = plan.card.model;
  const bool keeps_targets = has_card && !plan.options.new_head;
  if (keeps_targets && plan.start->is_own && !trained.task.empty()) {
    detail::require_usage(task_of(trained).targets == plan.task->targets,
                          "{} was trained for {}, so another {} needs {}", plan.start->files.name(), trained.task,
                          option("task"), option("new_head"));
  }
  const data::OpenOptions options = training_options(plan, trained);
  if (is_of_first_release(plan)) return detail::open_splits_of_first_release(plan.options.data, options);
  data::Splits splits = open_for_classes(plan, options, keeps_targets ? trained.classes : std::vector<std::string>());
  require_two_classes(plan, splits);
  return splits;
}

std::string sizes_of(const data::Splits& splits) {
  return detail::text("{} samples to train on, {}{} to test on; each is {}{}", grouped_digits(splits.train.size()),
                      splits.validation ? grouped_digits(splits.validation->size()) + " to validate on, " : "",
                      grouped_digits(splits.test.size()), splits.train.sample_shape(),
                      splits.classes.empty() ? "" : detail::text(", of {} classes", splits.classes.size()));
}

Json settings_of(const Plan& plan, const data::Splits& splits) {
  // Earlier releases had no encoding for a table of plain numbers.
  data::Preprocessing preprocessing = splits.preprocessing;
  const Json* saved = plan.resumed_setting("preprocessing");
  if (saved != nullptr && !from_json<data::Preprocessing>(*saved).table) preprocessing.table.reset();
  const std::uint64_t validation = splits.validation ? splits.validation->fingerprint() : 0;
  const std::uint64_t checksum = splits.train.fingerprint() + 3 * splits.test.fingerprint() + 5 * validation;
  return Json::object({{"data_rules", is_of_first_release(plan) ? 1 : 2},
                       {"preprocessing", to_json(preprocessing)},
                       {"sample_shape", to_json(splits.train.sample_shape())},
                       {"stored_shape", to_json(splits.train.samples().stored_shape())},
                       {"data_checksum", detail::text("{:016x}", checksum)}});
}

void check_exported(Plan& plan) {
  const pretrained::ExportedModel::Facts& facts = plan.start->exported->facts();
  const Dims taken = facts.inputs[0].shape.value_or(Dims());
  const auto matches = [](std::int64_t declared, std::int64_t size) { return declared < 0 || declared == size; };
  detail::require(taken.size() != 4 || std::ranges::equal(std::span(taken).subspan(1), plan.sample, matches),
                  "a sample is {}, but {} takes {:.200}; {} or {} imagenet resizes pictures", plan.sample,
                  plan.start->files.name(), to_string(facts.inputs[0]), option("size"), option("preprocess"));
  if (facts.fixed_parameters.empty()) return;
  plan.notes.push_back(detail::text("{} tensors are taken for statistics or settings, and are not trained: {:.200}",
                                    facts.fixed_parameters.size(),
                                    fmt::format("{}", fmt::join(facts.fixed_parameters, ", "))));
}

/// Why the last layer of the first weights must be replaced, if it must. A published model's is for other targets than
/// the user's, so that is done unasked; for other weights it is an error.
std::optional<std::string> misfit_of_head(Plan& plan) {
  pretrained::StoredModel& start = *plan.start;
  start.card.model = plan.card.model;
  const std::optional<std::int64_t> has = start.output_count();
  const std::int64_t needs = plan.card.output_count();
  const bool is_published = start.weights.has_config() || start.exported;
  // The file of an exported model declares classes only for whole samples.
  const bool is_unknown = !has && (!is_published || plan.task->targets == data::Task::segmentation);
  if (plan.options.new_head || has == needs || is_unknown) return std::nullopt;
  if (!has) return "the model has no classes yet, so it got a new last layer";
  detail::require(is_published, "{}: its last layer '{}' has {} outputs, but the data needs {}; {} starts it afresh",
                  start.files.name(), plan.card.architecture().last_layer, *has, needs, option("new_head"));
  return detail::text("the model has {} classes and the data {}, so its last layer was replaced", grouped_digits(*has),
                      grouped_digits(needs));
}

pretrained::FileContents model_files_of(const Plan& plan) {
  const ModelCard& card = plan.card;
  if (!plan.start || !plan.start->weights.has_config()) {
    if (!card.has_config()) return {};
    return {{"config.json", pretrained::config_file(card.config)}};
  }
  if (card.has_config()) return plan.start->files.files_for(card.config, card.preprocessing);
  if (card.classes.empty()) return {};
  const Json config =
      pretrained::with_timm_training(plan.start->weights.config, card.classes, *card.preprocessing, plan.sample);
  return {{"config.json", pretrained::config_file(config)}};
}

void choose_defaults(Plan& plan, bool is_table, bool is_slow) {
  // A pretrained transformer forgets what it knew at a higher rate. It needs much memory for each sample, and so does
  // a model that has outputs for each cell.
  const bool is_transformer = plan.card.has_config();
  if (is_table) std::tie(plan.batch_size, plan.lr) = std::pair(32, 3e-3);
  if (is_transformer) std::tie(plan.batch_size, plan.lr) = std::pair(16, plan.options.lora ? 1e-3 : 5e-5);
  if (plan.card.architecture().is_dense) std::tie(plan.batch_size, plan.lr) = std::pair(8, 3e-3);
  plan.batch_size = plan.options.batch_size.value_or(plan.batch_size);
  // Five epochs of a small table are too few steps to learn anything.
  constexpr std::int64_t enough_steps = 1000;
  const std::int64_t steps_per_epoch = (plan.train.size + plan.batch_size - 1) / plan.batch_size;
  if (is_table) plan.epochs = std::clamp<std::int64_t>(enough_steps / steps_per_epoch, plan.epochs, 100);
  // A worker only pays where samples are slow to make; otherwise it would interrupt the kernels' threads.
  if (default_device() != Device::cpu()) plan.workers = 1;
  if (is_slow) plan.workers = std::min(available_cores(), 8);
}

}  // namespace

void plan_for_samples(Plan& plan) {
  const TrainOptions& options = plan.options;
  require_absent(
      {{"context", options.input.context.has_value()}, {"text_column", options.input.text_column.has_value()}},
      detail::text("this model; to train on text, add {} gpt, or {} with a model of text", option("model"),
                   option("init")));
  const data::Splits splits = read_samples(plan);
  const bool is_table =
      splits.preprocessing.table && splits.preprocessing.table->scaling == data::Scaling::standardised;
  const bool is_model_named = options.model || (plan.start && plan.start->names_its_model());
  plan.card.sample_shape = plan.sample = splits.train.sample_shape();
  const bool is_one_line = plan.sample.numel() == plan.sample.size(-1) && !plan.card.architecture().is_dense;
  if ((is_table || is_one_line) && !is_model_named && !options.input.shape) plan.card.model = "mlp";
  plan.card.stored_shape = splits.train.samples().stored_shape();
  plan.card.classes = splits.classes;
  plan.card.preprocessing = splits.preprocessing;
  if (splits.is_test_held_out) plan.card.held_out = {options.seed, splits.test.fingerprint()};

  plan.train = split_of(splits.train, is_table);
  plan.test = split_of(splits.test, is_table);
  if (splits.validation) plan.validation = split_of(*splits.validation, is_table);
  plan.unit = plan.sample.rank() == 4 ? "volumes" : "images";
  if (is_table) plan.unit = "rows";
  if (options.data.empty()) plan.data_name = "the Fashion-MNIST sample";
  plan.notes = splits.notes;
  plan.notes.push_back(sizes_of(splits));
  plan.data_settings = settings_of(plan, splits);

  if (plan.start && plan.start->exported) check_exported(plan);
  fit_head(plan, plan.start ? misfit_of_head(plan) : std::nullopt);
  plan.model_files = model_files_of(plan);
  choose_defaults(plan, is_table, splits.is_slow);
}

}  // namespace kiln::tasks
