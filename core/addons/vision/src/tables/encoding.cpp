#include "encoding.hpp"

#include <algorithm>
#include <map>

namespace kiln::detail::tables {
namespace {

using data::ColumnEncoding;

/// Rarer categories share the row of zeros.
constexpr std::size_t most_categories = 100;

std::string category_of(const Column& column, std::int64_t row) {
  std::string cell = column.spelled(row);
  return cell == "NA" ? "" : cell;
}

std::int64_t width_of(const ColumnEncoding& encoding) {
  return encoding.categories.empty() ? (encoding.marks_missing ? 2 : 1) : std::ssize(encoding.categories);
}

std::string cell_name(const Table& table, const Column& column, std::int64_t row) {
  return text("{}: line {}, '{:.40}'", table.file, table.lines[row], column.name);
}

float standardised(const Table& table, const Column& column, std::int64_t row, const ColumnEncoding& encoding) {
  const auto value = static_cast<float>((column.numbers[row] - encoding.mean) / encoding.deviation);
  if (!std::isfinite(value))
    fail("{}: '{:.40}' is not a finite number within range", cell_name(table, column, row), column.spelled(row));
  return value;
}

/// Where one column's features go: `first[i * stride]` for the i-th row.
struct FeatureBlock {
  float* first;
  std::int64_t stride;
};

void encode_numbers(const Table& table, const Column& column, const Rows& rows, const ColumnEncoding& encoding,
                    FeatureBlock out, const OpenOptions& options) {
  const bool is_pixel = options.preprocessing.csv_bytes.value_or(false);
  Rows texts;
  Rows gaps;
  for (const std::int64_t row : rows) {
    if (column.is_number(row) || is_pixel) {
      out.first[0] = standardised(table, column, row, encoding);
    } else {
      (is_missing(column.spelled(row)) ? gaps : texts).push_back(row);
      if (encoding.marks_missing) out.first[1] = 1;
    }
    out.first += out.stride;
  }
  if (!texts.empty()) {
    const std::string found =
        text("{}: '{:.40}' is not a number", cell_name(table, column, texts[0]), column.spelled(texts[0]));
    require(2 * texts.size() < rows.size(), "{}", found);
    vision::warn(options, text("{}, so it counts as missing ({} such in this column)", found, texts.size()));
  } else if (!gaps.empty() && !encoding.marks_missing) {
    vision::warn(options,
                 text("{}: it is missing, as it never was in training, so the mean stands in ({} such in this column)",
                      cell_name(table, column, gaps[0]), gaps.size()));
  }
}

void encode_categories(const Table& table, const Column& column, const Rows& rows, const ColumnEncoding& encoding,
                       FeatureBlock out, const OpenOptions& options) {
  std::map<std::string, std::size_t> feature_of;
  for (std::size_t i = 0; i < encoding.categories.size(); ++i) feature_of.emplace(encoding.categories[i], i);
  Rows unknown;
  for (const std::int64_t row : rows) {
    const auto found = feature_of.find(category_of(column, row));
    if (found != feature_of.end())
      out.first[found->second] = 1;
    else
      unknown.push_back(row);
    out.first += out.stride;
  }
  if (!unknown.empty()) {
    vision::warn(options, text("{}: '{:.40}' is not among the {} categories that are trained, so it counts as none of "
                               "them ({} such in this column)",
                               cell_name(table, column, unknown[0]), column.spelled(unknown[0]),
                               encoding.categories.size(), unknown.size()));
  }
}

/// "1.234" beside "2,5" may be a thousand and more.
void require_one_decimal_mark(const Table& table, const Columns& columns) {
  std::int64_t comma_line = 0;
  std::int64_t point_line = 0;
  for (const Column* column : columns) {
    if (column == nullptr || column->comma_line + column->point_line == 0 || !holds_numbers(*column)) continue;
    comma_line = std::max(comma_line, column->comma_line);
    point_line = std::max(point_line, column->point_line);
  }
  require(comma_line == 0 || point_line == 0,
          "{}: line {} has a decimal comma, but line {} has a point; use one, and no thousands separator", table.file,
          comma_line, point_line);
}

std::int64_t class_of(const Column& column, std::int64_t row, const Fields& names) {
  if (!names.empty()) return vision::class_number(names, column.spelled(row));
  const double number = column.numbers[row];
  require(number >= 0 && number < data::most_classes && std::trunc(number) == number,
          "the label is '{:.40}', but must be a whole number from 0 to {}", column.spelled(row),
          data::most_classes - 1);
  return static_cast<std::int64_t>(number);
}

}  // namespace

ColumnEncoding fit_numbers(const Column& column, const Rows& rows) {
  long double mean = 0;
  long double squares = 0;
  long double count = 0;
  for (const std::int64_t row : rows) {
    if (!std::isfinite(column.numbers[row])) continue;
    const long double deviation = column.numbers[row] - mean;
    mean += deviation / ++count;
    squares += deviation * (column.numbers[row] - mean);
  }
  const auto deviation = static_cast<double>(std::sqrt(squares / count));
  return {.name = column.name,
          .position = column.position,
          .mean = static_cast<double>(mean),
          .deviation = deviation > 0 ? deviation : 1,
          .marks_missing = count < static_cast<long double>(rows.size())};
}

ColumnEncoding fit_column(const Column& column, const Rows& rows) {
  if (holds_numbers(column)) return fit_numbers(column, rows);
  std::map<std::string, std::int64_t> counts;
  for (const std::int64_t row : rows) ++counts[category_of(column, row)];
  Fields categories;
  for (const auto& [name, count] : counts) categories.push_back(name);
  std::ranges::stable_sort(categories, std::greater(), [&](const std::string& name) { return counts.at(name); });
  categories.resize(std::min(categories.size(), most_categories));
  std::ranges::sort(categories);
  return {.name = column.name, .position = column.position, .categories = std::move(categories)};
}

Matched match_columns(const Table& table, const data::TableEncoding& encoding) {
  Matched matched;
  if (table.has_header && encoding.has_header) {
    for (const ColumnEncoding& feature : encoding.features) {
      matched.features.push_back(table.find(feature.name));
      require(matched.features.back() != nullptr, "{}: it has no column '{:.40}', which the training data has",
              table.file, feature.name);
    }
    if (encoding.target) matched.target = table.find(encoding.target->name);
    return matched;
  }
  // Without names, the table has the training file's columns, or those but the target, or just the features.
  const std::int64_t width = std::ssize(table.columns);
  const bool is_whole = width == encoding.columns;
  const bool lacks_target = encoding.target && width + 1 == encoding.columns;
  require(is_whole || lacks_target || width == std::ssize(encoding.features),
          "{}: it has {} columns, but the training data has {}, of which {} are features; only headers in both could "
          "match them",
          table.file, width, encoding.columns, encoding.features.size());
  for (const ColumnEncoding& feature : encoding.features) {
    const std::int64_t position = is_whole ? feature.position
                                  : lacks_target
                                      ? feature.position - (feature.position > encoding.target->position ? 1 : 0)
                                      : std::ssize(matched.features);
    matched.features.push_back(&table.columns.at(static_cast<std::size_t>(position)));
  }
  if (is_whole && encoding.target)
    matched.target = &table.columns.at(static_cast<std::size_t>(encoding.target->position));
  return matched;
}

std::shared_ptr<const data::Samples> encoded_samples(const Table& table, const Columns& features, const Rows& rows,
                                                     const OpenOptions& options) {
  require_one_decimal_mark(table, features);
  const std::vector<ColumnEncoding>& encodings = options.preprocessing.table.value().features;
  std::int64_t width = 0;
  for (const ColumnEncoding& encoding : encodings) width += width_of(encoding);
  TensorData values = TensorData::full({std::ssize(rows), width}, 0, DType::f32);
  FeatureBlock out{values.mutable_values<float>().data(), width};
  for (std::size_t i = 0; i < encodings.size(); out.first += width_of(encodings[i++]))
    (encodings[i].categories.empty() ? encode_numbers : encode_categories)(table, *features[i], rows, encodings[i], out,
                                                                           options);
  Rows lines;
  for (const std::int64_t row : rows) lines.push_back(table.lines[row]);
  return vision::row_samples({std::move(values), table.file, std::move(lines)},
                             options.preprocessing.csv_bytes.value_or(false), options);
}

Rows labelled_rows(const Table& table, const Column& target, bool takes_words, const OpenOptions& options) {
  Rows rows;
  Rows unlabelled;
  for (std::int64_t row = 0; row < target.rows(); ++row) {
    const bool lacks_target =
        !target.is_number(row) && (takes_words ? target.spelled(row).empty() : is_missing(target.spelled(row)));
    (lacks_target ? unlabelled : rows).push_back(row);
  }
  if (!unlabelled.empty() && !rows.empty()) {
    vision::warn(options,
                 text("{}: it is missing ('{}'), so the row is left out ({} such in all)",
                      cell_name(table, target, unlabelled[0]), target.spelled(unlabelled[0]), unlabelled.size()));
  }
  return rows;
}

data::LabelledSet encoded_examples(const Table& table, const Matched& columns, const Rows& rows,
                                   const OpenOptions& options) {
  const data::TableEncoding& encoding = options.preprocessing.table.value();
  const Column& target = *columns.target;
  Columns used = columns.features;
  used.push_back(&target);
  require_one_decimal_mark(table, used);
  if (encoding.task == data::Task::regression) {
    std::vector<float> values;
    for (const std::int64_t row : rows) values.push_back(standardised(table, target, row, encoding.target.value()));
    return data::LabelledSet::with_values(encoded_samples(table, columns.features, rows, options), std::move(values));
  }
  std::map<std::string, std::int64_t> known;
  std::vector<std::int64_t> labels;
  for (const std::int64_t row : rows) {
    const auto [label, is_new] = known.try_emplace(target.spelled(row));
    if (is_new)
      label->second = in_context(cell_name(table, target, row),
                                 [&] { return class_of(target, row, encoding.target.value().categories); });
    labels.push_back(label->second);
  }
  return {encoded_samples(table, columns.features, rows, options), std::move(labels)};
}

}  // namespace kiln::detail::tables
