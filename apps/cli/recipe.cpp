#include "cli/recipe.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

namespace kiln::cli {
namespace {

/// Only rank 0 may be able to see the run's folder.
int rules_of_run(const TrainFlags& flags, train::Communicator& job) {
  std::array rules{data::OpenOptions().rules};
  const std::string checkpoint = flags.out.value_or("") + "/checkpoint.safetensors";
  if (job.rank() == 0 && flags.resume && std::filesystem::exists(checkpoint)) {
    io::Metadata metadata = io::checkpoint_format.read(checkpoint).metadata;
    const Json settings = detail::in_context(checkpoint, [&] { return Json::parse(metadata["kiln.settings"]); });
    const Json* saved = settings.find(rules_setting);
    rules[0] = saved != nullptr ? static_cast<int>(saved->integer()) : 1;
  }
  job.broadcast(std::as_writable_bytes(std::span(rules)));
  return rules[0];
}

data::OpenOptions open_options(const TrainFlags& flags, ModelKind model, const std::optional<ModelCard>& first) {
  data::OpenOptions options = flags.input.options(model, first ? first->open_options() : data::OpenOptions());
  options.augmentation = {.flip = std::ranges::count(flags.augment, "flip") > 0,
                          .crop = std::ranges::count(flags.augment, "crop") > 0};
  options.seed = flags.seed;
  options.label_column = flags.label_column;
  options.ignored_columns = flags.ignored_columns;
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

}  // namespace

Recipe::Recipe(const TrainFlags& flags, train::Communicator& job) : rules(rules_of_run(flags, job)) {
  std::optional<ModelCard> first;
  if (flags.init) {
    io::TensorFile file = io::weights_format.read(*flags.init);
    first_weights = std::move(file.tensors);
    if (rules > 1 && file.metadata.contains("kiln.model"))
      first = detail::in_context(*flags.init, [&] { return ModelCard::from(file.metadata); });
  }
  card.model = flags.model ? parse_enum<ModelKind>(*flags.model) : first ? first->model : ModelKind::cnn;

  data::OpenOptions options = open_options(flags, card.model, first);
  options.rules = rules;
  if (job.rank() != 0) options.on_warning = [](const std::string&) {};
  splits = open_for_classes(flags, options, first && !flags.new_head ? first->classes : std::vector<std::string>());
  if (rules > 1) require_two_classes(flags, splits);

  is_table = splits.preprocessing.table && !splits.preprocessing.csv_bytes.value_or(false);
  if (is_table && !flags.model && !first && flags.input.shape.empty()) card.model = ModelKind::mlp;
  batch_size = flags.batch_size.value_or(is_table ? 32 : batch_size);
  lr = flags.lr.value_or(is_table ? 3e-3 : lr);
  // Five epochs of a small table are too few steps to learn anything.
  constexpr std::int64_t enough_steps = 1000;
  const std::int64_t steps_per_epoch = (splits.train.size() + batch_size - 1) / batch_size;
  epochs =
      flags.epochs.value_or(is_table ? std::clamp<std::int64_t>(enough_steps / steps_per_epoch, epochs, 100) : epochs);

  card.sample_shape = splits.train.sample_shape();
  card.classes = splits.classes;
  card.preprocessing = splits.preprocessing;
  card.stored_shape = splits.train.samples().stored_shape();
  if (splits.is_test_held_out) card.held_out = {flags.seed, splits.test.fingerprint()};
}

}  // namespace kiln::cli
