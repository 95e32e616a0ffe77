#include <algorithm>
#include <numeric>

#include "csv_text.hpp"
#include "encoding.hpp"

namespace kiln::detail {
namespace tables {
namespace {

using vision::ReadOptions;
using vision::Splits;
using vision::TableFiles;

/// The column that the user means by a heading or a number from 1.
const Column& chosen_column(const Table& table, const std::string& choice) {
  if (const Column* column = table.find(choice)) return *column;
  const double number = parse_number(choice).value_or(0);
  if (number >= 1 && number <= static_cast<double>(table.columns.size()) && std::trunc(number) == number)
    return table.columns[static_cast<std::size_t>(number) - 1];
  fail("{}: it has no column '{:.40}'; its {} columns run from '{:.40}' to '{:.40}'", table.file, choice,
       table.columns.size(), table.columns.front().name, table.columns.back().name);
}

/// Decides what each column of the training file is for.
Matched assign_columns(const Table& table, const OpenOptions& options, std::vector<std::string>& notes) {
  const std::optional<data::TableEncoding>& known = options.preprocessing.table;
  Matched columns = known ? match_columns(table, *known) : Matched();
  if (options.label_column) columns.target = &chosen_column(table, *options.label_column);
  Columns ignored;
  for (const std::string& choice : options.ignored_columns) ignored.push_back(&chosen_column(table, choice));
  for (const Column* feature : columns.features) {
    require(feature != columns.target && std::ranges::count(ignored, feature) == 0,
            "{}: the trained model needs '{:.40}' as a feature", table.file, feature->name);
  }
  require(std::ranges::count(ignored, columns.target) == 0, "{}: the column to predict cannot be ignored", table.file);
  if (known && known->target) {
    require(columns.target != nullptr, "{}: it has no column '{:.40}', which the model predicts", table.file,
            known->target->name);
    return columns;
  }

  Columns rest;
  Columns ids;
  for (const Column& column : table.columns) {
    if (&column == columns.target ||
        std::ranges::count(ignored, &column) + std::ranges::count(columns.features, &column) > 0)
      continue;
    if (is_empty(column))
      notes.push_back(text("'{:.40}' is empty, so it is not used", column.name));
    else
      (vision::lower_case(column.heading) != "label" && holds_ids(table, column) ? ids : rest).push_back(&column);
  }
  if (columns.target == nullptr) columns.target = &guess_class_column(table, rest, options);
  if (known) return columns;
  std::erase(rest, columns.target);
  // Numbers that count up are a feature after all if there is no other, as the x of a curve.
  if (rest.empty() && ids.size() == 1 && options.task == data::Task::regression && holds_numbers(*ids[0]))
    std::swap(rest, ids);
  for (const Column* column : ids)
    vision::warn(options, text("{}: '{:.40}' looks like row numbers, ids or free text, so it is not used", table.file,
                               column->name));
  require(!rest.empty(), "{}: it has no column of features", table.file);
  columns.features = std::move(rest);
  return columns;
}

/// Fills in what `preprocessing` leaves open, from `rows` alone.
void fit(data::Preprocessing& preprocessing, const Table& table, const Matched& columns, const Rows& rows,
         Fields classes, const OpenOptions& options) {
  if (!preprocessing.table) {
    const bool are_pixels = holds_pixels(columns.features, options.shape || preprocessing.size > 0);
    preprocessing.csv_bytes = are_pixels;
    preprocessing.table = {.features = {}, .has_header = table.has_header, .columns = std::ssize(table.columns)};
    for (const Column* column : columns.features) {
      preprocessing.table->features.push_back(are_pixels ? data::ColumnEncoding{column->name, column->position}
                                                         : fit_column(*column, rows));
      if (are_pixels && table.has_header) preprocessing.csv_headings.push_back(column->heading);
    }
  }
  data::TableEncoding& encoding = *preprocessing.table;
  if (encoding.target) return;
  encoding.task = options.task;
  encoding.target = options.task == data::Task::regression ? fit_numbers(*columns.target, rows)
                                                           : data::ColumnEncoding{.name = columns.target->name,
                                                                                  .position = columns.target->position,
                                                                                  .categories = std::move(classes)};
}

/// Another split, unless it has no labels.
std::optional<data::LabelledSet> other_split(const std::optional<vision::fs::path>& file, const OpenOptions& options,
                                             std::vector<std::string>& notes) {
  if (!file) return std::nullopt;
  const data::TableEncoding& encoding = options.preprocessing.table.value();
  const Table table = read_table(*file, options);
  Matched columns = match_columns(table, encoding);
  // The target may go by another heading, if it is in the same place. Kaggle's test files have an id there.
  if (columns.target == nullptr && std::ssize(table.columns) == encoding.columns) {
    const Column& column = table.columns.at(static_cast<std::size_t>(encoding.target.value().position));
    if (std::ranges::count(columns.features, &column) == 0 && !holds_ids(table, column)) {
      columns.target = &column;
      vision::warn(options,
                   text("{}: '{:.40}' is taken for '{:.40}'", table.file, column.name, encoding.target.value().name));
    }
  }
  const Rows rows = columns.target != nullptr
                        ? labelled_rows(table, *columns.target, !encoding.target.value().categories.empty(), options)
                        : Rows();
  if (!rows.empty()) return encoded_examples(table, columns, rows, options);
  notes.push_back(text("{} has no labels, so it is not used", table.file));
  return std::nullopt;
}

std::string summary_of(const Table& table, const data::Preprocessing& preprocessing) {
  const data::TableEncoding& encoding = preprocessing.table.value();
  const auto categories =
      std::ranges::count_if(encoding.features, [](const auto& feature) { return !feature.categories.empty(); });
  const std::string features = preprocessing.csv_bytes.value_or(false)
                                   ? "8-bit pixels, which are divided by 255"
                                   : text("{} numeric and {} categorical columns; numbers are standardised",
                                          std::ssize(encoding.features) - categories, categories);
  return text("CSV in {}, {} a header: '{:.40}' is predicted from {}", table.file,
              table.has_header ? "with" : "without", encoding.target.value().name, features);
}

Splits open_encoded(const TableFiles& files, ReadOptions options) {
  Splits splits{.train = {}};
  const auto open_others = [&] {
    std::optional<data::LabelledSet> validation = other_split(files.validation, options, splits.notes);
    vision::place_splits(splits, std::move(validation), other_split(files.test, options, splits.notes));
  };
  if (options.is_for_testing) open_others();
  if (splits.test.size() > 0) return splits;

  const Table table = read_table(files.train, options);
  const Matched columns = assign_columns(table, options, splits.notes);
  const std::optional<data::TableEncoding>& encoding = options.preprocessing.table;
  const bool knows_target = encoding && encoding->target;
  const bool has_classes = (knows_target ? encoding->task : options.task) == data::Task::classification;
  splits.classes = knows_target  ? encoding->target->categories
                   : has_classes ? class_names(table, *columns.target)
                                 : Fields();
  if (!knows_target && !splits.classes.empty() && !options.classes.empty()) splits.classes = options.classes;
  const Rows rows = labelled_rows(table, *columns.target, !splits.classes.empty(), options);
  require(!rows.empty(), "{}: '{:.40}' is empty", table.file, columns.target->name);
  if (!options.is_for_testing) {
    if (has_classes) check_classes(table, *columns.target, rows, options);
    // Whether the other files have labels is only known once the columns are; then nothing is held out.
    const data::Preprocessing given = options.preprocessing;
    fit(options.preprocessing, table, columns, rows, splits.classes, options);
    open_others();
    if (splits.test.size() == 0 && rows.size() > 1) {
      Rows kept = vision::hold_out(std::ssize(rows), options.seed).first;
      for (std::int64_t& row : kept) row = rows[row];
      options.preprocessing = given;
      fit(options.preprocessing, table, columns, kept, splits.classes, options);
    }
  }
  splits.train = encoded_examples(table, columns, rows, options);
  splits.preprocessing = options.preprocessing;
  splits.notes.insert(splits.notes.begin(), summary_of(table, splits.preprocessing));
  return splits;
}

/// Training standardises a table's numbers, and only its preprocessing says how. Pixels need no such knowledge.
void require_known_scale(const vision::fs::path& file, const OpenOptions& options) {
  if (options.preprocessing.csv_bytes || options.takes_raw_features || options.rules == 1) return;
  const Table table = read_table(file, options);
  Columns numeric;
  for (const Column& column : table.columns) {
    if (holds_numbers(column)) numeric.push_back(&column);
  }
  require(holds_pixels(numeric, options.shape || options.preprocessing.size > 0),
          "{}: a table must be read as the training data was, so `preprocessing` must be that of its `Splits`; or set "
          "`takes_raw_features`",
          table.file);
}

}  // namespace
}  // namespace tables

namespace vision {

Splits open_tables(const TableFiles& files, const ReadOptions& options) {
  const data::Preprocessing& known = options.preprocessing;
  const bool is_plain = !known.table && (options.rules == 1 || known.csv_bytes || options.is_for_testing);
  if (!is_plain) {
    require(!options.is_for_testing || known.table.value().target, "testing needs the target of the table's encoding");
    return tables::open_encoded(files, options);
  }
  require(!options.label_column && options.ignored_columns.empty() && !options.header &&
              options.task == data::Task::classification,
          "{}: this model reads plain tables, as in Kiln 0.1, so their columns and task cannot be chosen",
          files.train.string());
  tables::require_known_scale(files.train, options);
  return open_plain_tables(files, options);
}

std::shared_ptr<const data::Samples> table_inputs(const fs::path& file, const OpenOptions& options) {
  if (!options.preprocessing.table) {
    tables::require_known_scale(file, options);
    return plain_table_inputs(file, options);
  }
  const tables::Table table = tables::read_table(file, options);
  tables::Rows rows(table.lines.size());
  std::iota(rows.begin(), rows.end(), 0);
  return encoded_samples(table, match_columns(table, *options.preprocessing.table).features, rows, options);
}

}  // namespace vision
}  // namespace kiln::detail
