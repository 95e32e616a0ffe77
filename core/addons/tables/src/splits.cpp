#include <algorithm>
#include <filesystem>
#include <numeric>

#include "encoding.hpp"
#include "kiln/data/dataset.hpp"
#include "kinds.hpp"
#include "roles.hpp"
#include "targets.hpp"

namespace kiln::detail::tables {
namespace {

namespace fs = std::filesystem;
using data::TableRows;

/// The table in `folder` that has this name, in any case and with any suffix.
std::optional<std::string> split_file(const std::string& folder, std::string_view stem) {
  std::error_code not_a_folder;
  Fields found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, not_a_folder)) {
    if (folded(entry.path().stem().string()) == stem && data::has_table_suffix(entry.path()))
      found.push_back(entry.path());
  }
  // Folders of pictures often come with a list called train.txt.
  std::erase_if(found, [](const std::string& file) { return folded(file).ends_with(".txt"); });
  std::ranges::sort(found);
  require(found.size() < 2, "{}: it has several files for one split: {}", folder, listed(found));
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

class SplitReader {
 public:
  SplitReader(std::string source, data::TableSplitOptions options)
      : source_(std::move(source)), options_(std::move(options)), was_trained_(options_.table.encoding.has_value()) {
    Fields& wanted = options_.table.wanted_headings;
    wanted.emplace_back("target");
    if (options_.label_column) wanted.push_back(*options_.label_column);
    if (options_.text_column) wanted.push_back(*options_.text_column);
  }

  data::TableSplits read() {
    if (options_.is_for_testing && was_trained_) read_others();
    if (!splits_.test) {
      read_training_file();
      if (!options_.is_for_testing || !was_trained_) read_others();
      fit_scales();
    }
    for (std::optional<TableRows>* split : {&splits_.train, &splits_.validation, &splits_.test}) {
      if (*split && encoding().task == data::Task::regression) standardise_targets(**split);
    }
    splits_.encoding = encoding();
    return std::move(splits_);
  }

 private:
  data::TableEncoding& encoding() { return options_.table.encoding.value(); }

  void read_training_file() {
    const std::string file = training_table(source_);
    TableRows& rows = splits_.train.emplace(choose_columns(read_table(file, options_.table), options_, splits_.notes));
    if (!was_trained_) options_.table.encoding = layout_of(rows);
    if (!encoding().target) {
      has_new_target_ = true;
      encoding().task = options_.task.value_or(data::Task::classification);
      encoding().target = {.name = rows.target->name, .position = rows.target->position};
    }
    label(rows);
    require(!rows.rows.empty(), "{}: '{:.40}' is empty", file, rows.target->name);
    splits_.notes.insert(splits_.notes.begin(), text("{}, {} a header: '{:.40}' is predicted from {}", file,
                                                     rows.table->has_header ? "with" : "without", rows.target->name,
                                                     summary_of(rows.features)));
  }

  /// The encoding without its scales, which must wait until it is known whether rows are held out.
  data::TableEncoding layout_of(const TableRows& rows) const {
    const Table& table = *rows.table;
    const bool are_pixels = !options_.text_column && hold_pixels(rows.features, options_.is_shaped);
    data::TableEncoding layout{.features = {},
                               .has_header = table.has_header,
                               .columns = std::ssize(table.columns),
                               .scaling = are_pixels ? data::Scaling::pixels : data::Scaling::standardised,
                               .decimal_mark = table.decimal_mark,
                               .date_order = table.date_order};
    for (const Column* column : rows.features) layout.features.push_back({column->name, column->position});
    return layout;
  }

  std::string summary_of(const Columns& features) {
    if (options_.text_column) return "the texts in " + listed(features);
    if (encoding().scaling == data::Scaling::pixels) return text("{} pixels of 8 bits", features.size());
    return features.size() > 8 ? text("{} columns", features.size()) : listed(features);
  }

  void label(TableRows& rows) {
    Fields& classes = encoding().target.value().categories;
    if (encoding().task == data::Task::multilabel && classes.empty())
      classes = tags_of(rows, options_.classes, options_.table);
    // Old models store no classes: a label that is a number is its class's index, and a word is looked up.
    if (encoding().task == data::Task::classification && classes.empty()) {
      if (has_new_target_)
        classes = classes_of(rows, options_.classes, options_.table);
      else if (kind_of(*rows.target) != Kind::numbers)
        classes = options_.classes.empty() ? classes_of(rows, {}, options_.table) : options_.classes;
    }
    if (has_new_target_ && !options_.task && classes != options_.classes) require_no_tags(rows.table->file, classes);
    keep_labelled(rows, encoding(), options_.table);
  }

  std::optional<TableRows> read_other(const std::optional<std::string>& file) {
    if (!file) return std::nullopt;
    TableRows rows = TableRows::of(read_table(*file, options_.table), encoding());
    if (rows.target != nullptr && kind_of(*rows.target) != Kind::empty) {
      label(rows);
      if (rows.table->has_header && encoding().has_header &&
          folded(rows.target->name) != folded(encoding().target->name))
        splits_.notes.push_back(text("{}: its target is '{:.40}'", *file, rows.target->name));
      return rows;
    }
    splits_.notes.push_back(text("{} has no labels, so it is not used", *file));
    return std::nullopt;
  }

  void read_others() {
    if (options_.reads_validation_file) splits_.validation = read_other(split_file(source_, "val"));
    splits_.test = read_other(split_file(source_, "test"));
    if (!splits_.test) std::swap(splits_.test, splits_.validation);
  }

  void fit_scales() {
    const TableRows& train = splits_.train.value();
    const bool fits_features =
        !was_trained_ && !options_.text_column && encoding().scaling == data::Scaling::standardised;
    const bool is_new_regression = has_new_target_ && encoding().task == data::Task::regression;
    if (is_new_regression && options_.trained_target) encoding().target = options_.trained_target;
    const bool fits_target = is_new_regression && !options_.trained_target;
    if (!fits_features && !fits_target) return;
    Rows rows = in_context(source_, [&] {
      const bool needs_validation = options_.needs_validation && !splits_.validation;
      return data::hold_out(std::ssize(train.rows), !splits_.test, needs_validation, options_.seed).train;
    });
    for (std::int64_t& row : rows) row = train.rows[row];
    for (std::size_t i = 0; fits_features && i < train.features.size(); ++i)
      encoding().features[i] = fit_column(*train.table, *train.features[i], rows);
    if (!fits_target) return;
    data::ColumnEncoding& target = encoding().target.emplace(fit_numbers(*train.table, *train.target, rows));
    if (target.deviation == 0) target.deviation = 1;
  }

  void standardise_targets(TableRows& rows) {
    const data::ColumnEncoding& target = encoding().target.value();
    require_same_meaning(*rows.table, *rows.target, target);
    for (const std::int64_t row : rows.rows)
      rows.values.push_back(standardised(*rows.table, *rows.target, row, target));
  }

  std::string source_;
  data::TableSplitOptions options_;
  bool was_trained_;
  bool has_new_target_ = false;
  data::TableSplits splits_;
};

}  // namespace
}  // namespace kiln::detail::tables

std::string kiln::detail::training_table(const std::string& source) {
  if (!std::filesystem::is_directory(source)) return source;
  const std::optional<std::string> file = tables::split_file(source, "train");
  require(file.has_value(), "{}: the folder has no train.csv", source);
  return *file;
}

namespace kiln::data {

bool is_table_source(const std::string& source) {
  if (!std::filesystem::is_directory(source)) return has_table_suffix(source);
  return detail::tables::split_file(source, "train").has_value();
}

TableSplits open_table_splits(const std::string& source, const TableSplitOptions& options) {
  const std::optional<TableEncoding>& known = options.table.encoding;
  detail::require(!options.is_for_testing || !known || known->target,
                  "testing needs the target of the table's encoding");
  if (options.task && known && known->target) {
    detail::require(known->task == options.task, "{}: the model was trained for {}, so {} cannot be {}", source,
                    known->task, detail::option("task"), *options.task);
  }
  detail::require(options.task != Task::segmentation, "{}: a table has no masks, which segmentation needs", source);
  return detail::tables::SplitReader(source, options).read();
}

HeldOut hold_out(std::int64_t count, bool needs_test, bool needs_validation, std::uint64_t seed) {
  HeldOut parts;
  parts.train.resize(static_cast<std::size_t>(count));
  std::iota(parts.train.begin(), parts.train.end(), 0);
  const auto take_tenth = [&](std::uint64_t own_seed) {
    detail::require(parts.train.size() > 1, "it has only one sample to train on, so none can be held out");
    auto [kept, taken] = split_indices(std::ssize(parts.train), 0.1, own_seed);
    for (std::int64_t& index : kept) index = parts.train[index];
    for (std::int64_t& index : taken) index = parts.train[index];
    parts.train = std::move(kept);
    return std::move(taken);
  };
  if (needs_test) parts.test = take_tenth(seed);
  if (needs_validation) parts.validation = take_tenth(seed + 1);
  return parts;
}

}  // namespace kiln::data
