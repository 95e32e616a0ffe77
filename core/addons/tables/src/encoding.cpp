#include "encoding.hpp"

#include <algorithm>
#include <map>

#include "dates.hpp"
#include "kinds.hpp"

namespace kiln::detail::tables {
namespace {

using data::ColumnEncoding;

/// R writes NA where others leave the cell empty.
std::string category_of(const Column& column, std::int64_t row) {
  const std::string cell = column.category(row);
  return cell == "NA" ? "" : cell;
}

std::int64_t width_of(const ColumnEncoding& encoding) {
  if (!encoding.categories.empty()) return std::ssize(encoding.categories);
  return encoding.marks_missing ? 2 : 1;
}

bool is_word_among_numbers(const Column& column, std::int64_t row) {
  return !column.is_number(row) && !is_missing(column.cell(row)) && trimmed(column.cell(row)) != column.unit;
}

[[noreturn]] void fail_on_cell(const Table& table, const Column& column, std::int64_t row) {
  fail("{}: '{:.40}' is not a {}; mend or empty the cell, or leave the column out", place_of(table, column, row),
       column.cell(row), column.unit == date_unit ? "date" : "finite number");
}

/// Writes one column's features: `first[i * stride]` is the first of them for the i-th row.
struct ColumnWriter {
  const Table& table;
  const Column& column;
  const ColumnEncoding& encoding;
  const TableOptions& options;
  float* first;
  std::int64_t stride;

  void write_numbers(const Rows& rows) {
    if (encoding.deviation == 0 && !encoding.marks_missing) return;
    require_same_meaning(table, column, encoding);
    const bool may_miss = options.encoding->scaling == data::Scaling::standardised;
    Rows unexpected;
    for (const std::int64_t row : rows) {
      const bool is_word = is_word_among_numbers(column, row);
      if (column.is_number(row) || !may_miss || (is_word && !options.encoding->takes_words_for_missing)) {
        first[0] = standardised(table, column, row, encoding);
      } else {
        if (encoding.marks_missing) first[1] = 1;
        if (is_word || !encoding.marks_missing) unexpected.push_back(row);
      }
      first += stride;
    }
    report(unexpected, "counts as missing, so the mean stands in");
  }

  void write_categories(const Rows& rows) {
    std::map<std::string, std::size_t> feature_of;
    for (std::size_t i = 0; i < encoding.categories.size(); ++i) feature_of.emplace(encoding.categories[i], i);
    Rows unknown;
    for (const std::int64_t row : rows) {
      if (const auto found = feature_of.find(category_of(column, row)); found != feature_of.end())
        first[found->second] = 1;
      else
        unknown.push_back(row);
      first += stride;
    }
    report(unknown, "is not among the categories that are trained, so it counts as none of them");
  }

  void report(const Rows& rows, std::string_view what) const {
    if (rows.empty()) return;
    warn(options.on_warning, text("{}: '{:.40}' {} ({} such in this column)", place_of(table, column, rows[0]),
                                  column.cell(rows[0]), what, rows.size()));
  }
};

}  // namespace

ColumnEncoding fit_numbers(const Table& table, const Column& column, const Rows& rows) {
  require(column.doubt.empty(), "{}", column.doubt);
  for (std::int64_t row = 0; row < column.rows(); ++row) {
    if (is_word_among_numbers(column, row) || std::isinf(column.numbers[row])) fail_on_cell(table, column, row);
  }
  long double mean = 0;
  long double squares = 0;
  long double count = 0;
  for (const std::int64_t row : rows) {
    if (!column.is_number(row)) continue;
    const long double deviation = column.numbers[row] - mean;
    mean += deviation / ++count;
    squares += deviation * (column.numbers[row] - mean);
  }
  return {.name = column.name,
          .position = column.position,
          .mean = static_cast<double>(mean),
          .deviation = count > 0 ? static_cast<double>(std::sqrt(squares / count)) : 0,
          .marks_missing = count > 0 && count < static_cast<long double>(rows.size()),
          .unit = column.unit};
}

ColumnEncoding fit_column(const Table& table, const Column& column, const Rows& rows) {
  if (kind_of(column) == Kind::numbers) return fit_numbers(table, column, rows);
  // Rarer ones share the row of zeros.
  constexpr std::size_t most_categories = 100;
  std::map<std::string, std::int64_t> counts;
  for (const std::int64_t row : rows) ++counts[category_of(column, row)];
  if (counts.size() == 1) return {.name = column.name, .position = column.position, .deviation = 0};
  Fields categories;
  for (const auto& [name, count] : counts) categories.push_back(name);
  std::ranges::stable_sort(categories, std::greater(), [&](const std::string& name) { return counts.at(name); });
  categories.resize(std::min(categories.size(), most_categories));
  std::ranges::sort(categories);
  return {.name = column.name, .position = column.position, .categories = std::move(categories)};
}

void require_same_meaning(const Table& table, const Column& column, const ColumnEncoding& encoding) {
  require(column.doubt.empty(), "{}", column.doubt);
  if (column.unit == encoding.unit || kind_of(column) != Kind::numbers) return;
  // A unit may be left out, but a plain number is no date.
  const bool is_about_dates = column.unit == date_unit || encoding.unit == date_unit;
  require(!is_about_dates && (column.unit.empty() || encoding.unit.empty()),
          "{}: the unit of '{:.40}' is '{:.20}', but in the training data it is '{:.20}'", table.file, column.name,
          column.unit, encoding.unit);
}

float standardised(const Table& table, const Column& column, std::int64_t row, const ColumnEncoding& encoding) {
  if (encoding.deviation == 0) return 0;
  const double value = (column.numbers[row] - encoding.mean) / encoding.deviation;
  if (!(std::abs(value) <= std::numeric_limits<float>::max())) fail_on_cell(table, column, row);
  return static_cast<float>(value);
}

}  // namespace kiln::detail::tables

kiln::TensorData kiln::data::TableRows::encode(const TableOptions& options) const {
  namespace tables = detail::tables;
  detail::require(options.encoding && options.encoding->features.size() == features.size(),
                  "encode: the options need the encoding that the rows were matched with");
  const std::vector<ColumnEncoding>& encodings = options.encoding->features;
  std::int64_t width = 0;
  for (const ColumnEncoding& encoding : encodings) width += tables::width_of(encoding);
  TensorData result = TensorData::full({std::ssize(rows), width}, 0, DType::f32);
  float* first = result.mutable_values<float>().data();
  for (std::size_t i = 0; i < encodings.size(); first += tables::width_of(encodings[i++])) {
    tables::ColumnWriter writer{*table, *features[i], encodings[i], options, first, width};
    if (encodings[i].categories.empty())
      writer.write_numbers(rows);
    else
      writer.write_categories(rows);
  }
  return result;
}
