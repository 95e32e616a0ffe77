#include <algorithm>

#include "kiln/base/text.hpp"
#include "sources.hpp"

namespace kiln {

namespace detail::vision {

std::optional<fs::path> find_entry(const fs::path& folder, std::string_view name) {
  if (fs::exists(folder / name)) return folder / name;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (lower_case(entry.path().filename()) == name) return entry.path();
  }
  return std::nullopt;
}

void place_splits(Splits& splits, std::optional<data::LabelledSet> validation, std::optional<data::LabelledSet> test) {
  if (!test) std::swap(test, validation);
  splits.validation = std::move(validation);
  splits.test = std::move(test).value_or(data::LabelledSet());
}

std::int64_t class_number(const std::vector<std::string>& classes, const std::string& name) {
  const auto found = std::ranges::find(classes, name);
  require(found != classes.end(), "the class '{:.80}' is not among the {} that are trained", name, classes.size());
  return found - classes.begin();
}

namespace {

std::optional<Splits> open_table_folder(const fs::path& folder, const ReadOptions& options) {
  return data::is_table_source(folder) ? std::optional(open_tables(folder, options)) : std::nullopt;
}

Splits read_source(const std::string& source, const ReadOptions& options) {
  if (source.empty()) return open_embedded(options);
  if (!fs::exists(source)) {
    if (std::optional<Splits> splits = open_published(source, options)) return std::move(*splits);
    fail("{}: there is no such file or folder", source);
  }
  if (!fs::is_directory(source)) {
    const std::string extension = lower_case(fs::path(source).extension());
    if (extension == ".npz") return open_npz(source, options);
    require(data::has_table_suffix(source), "{}: expected a .npz or .csv file, or a folder", source);
    return open_tables(source, options);
  }
  for (const auto open : {open_idx_folder, open_npy_folder, open_table_folder, open_mask_folder, open_picture_folder}) {
    if (std::optional<Splits> splits = open(source, options)) return std::move(*splits);
  }
  fail(
      "{}: found no data there; expected train-images-idx3-ubyte, train_images.npy, x_train.npy, train.csv, or "
      "pictures in a folder for each class",
      source);
}

template <class Work>
auto with_plain_errors(const Work& work) {
  try {
    return work();
  } catch (const fs::filesystem_error& error) {
    fail("{}: {}", error.path1().string(), error.code().message());
  }
}

void hold_out_missing_splits(Splits& splits, const OpenOptions& options) {
  splits.is_test_held_out = splits.test.size() == 0;
  const bool needs_validation = options.needs_validation && !splits.validation;
  hold_out_tenths(splits, splits.is_test_held_out ? &splits.test : nullptr,
                  needs_validation ? &splits.validation.emplace() : nullptr, options.seed);
}

Splits found_splits(const std::string& source, const ReadOptions& options) {
  Splits splits = with_plain_errors([&] { return read_source(source, options); });
  if (splits.preprocessing == data::Preprocessing{}) splits.preprocessing = options.preprocessing;
  return splits;
}

Splits training_splits(const std::string& source, const ReadOptions& options) {
  Splits splits = found_splits(source, options);
  require(splits.is_table || (!options.label_column && options.ignored_columns.empty() && options.kept_columns.empty()),
          "{}: it is no table, so {}, {} and {} do not apply", source, option("label_column"),
          option("ignored_columns"), option("kept_columns"));
  require(splits.train.size() > 0, "{}: it has no training split", source);
  in_context(source, [&] { hold_out_missing_splits(splits, options); });
  complete_targets(splits, source, options);
  for (const data::LabelledSet& split : {splits.test, splits.validation.value_or(splits.test)}) {
    require(split.sample_shape() == splits.train.sample_shape(),
            "{}: a training sample is {}, but one for testing is {}", source, splits.train.sample_shape(),
            split.sample_shape());
  }
  splits.is_slow = splits.is_slow || options.preprocessing.size > 0;
  splits.train = splits.train.augmented(options.augmentation);
  return splits;
}

}  // namespace
}  // namespace detail::vision

data::Splits detail::open_splits_of_first_release(const std::string& source, const data::OpenOptions& options) {
  return vision::training_splits(source, {options, /*is_for_testing=*/false, /*is_first_release=*/true});
}

namespace data {

using namespace detail::vision;
using detail::lower_case;

Splits open_splits(const std::string& source, const OpenOptions& options) { return training_splits(source, {options}); }

TestSet open_test_set(const std::string& source, const OpenOptions& options) {
  const ReadOptions for_testing{options, /*is_for_testing=*/true};
  Splits splits = found_splits(source, for_testing);
  detail::require(splits.is_table || kind_of_targets(options) != Task::regression ||
                      !options.preprocessing.regression_targets().empty(),
                  "{}: a regression is tested with the `preprocessing` of its training", source);
  detail::require(splits.is_table || !options.preprocessing.table || options.preprocessing.regression_targets().empty(),
                  "{}: it is no table, but the model predicts a number from one", source);
  complete_targets(splits, source, for_testing);
  return splits.test.size() > 0 ? TestSet{splits.test} : TestSet{splits.train, true};
}

std::shared_ptr<const Samples> open_inputs(const std::vector<std::string>& paths, const OpenOptions& options) {
  detail::require(!paths.empty(), "there are no inputs");
  for (const std::string& path : paths) {
    const std::string extension = lower_case(fs::path(path).extension());
    if ((extension != ".npy" && !has_table_suffix(path)) || fs::is_directory(path)) continue;
    detail::require(paths.size() == 1, "{}: a {} file must be the only input", path, extension);
    return extension == ".npy" ? array_samples({io::ArrayRows::open_npy(path), path}, options)
                               : table_inputs(path, options);
  }
  return with_plain_errors([&] { return picture_inputs(paths, options); });
}

}  // namespace data
}  // namespace kiln
