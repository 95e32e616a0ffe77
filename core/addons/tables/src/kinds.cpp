#include "kinds.hpp"

#include <algorithm>
#include <unordered_set>

#include "dates.hpp"

namespace kiln::detail::tables {
namespace {

bool is_whole(double number) { return std::trunc(number) == number; }

/// Counts of a column's cells. Those of `distinct` stop above `most_distinct`.
struct Census {
  explicit Census(const Column& column, std::size_t most_distinct = SIZE_MAX) {
    std::unordered_set<std::string> values;
    for (std::int64_t row = 0; row < column.rows() && values.size() <= most_distinct; ++row) {
      if (!column.is_number(row) && is_missing_word(column.cell(row))) continue;
      ++filled;
      values.insert(column.category(row));
      sentences += is_sentence(column.cell(row)) ? 1 : 0;
    }
    distinct = std::ssize(values);
  }
  bool mostly_differ() const { return 2 * distinct > filled; }

  std::int64_t filled = 0;
  std::int64_t distinct = 0;
  std::int64_t sentences = 0;
};

/// As "id", "user_id" and "customerID" do, but not "acid".
bool names_ids(const std::string& heading) {
  const std::string name = folded(heading);
  if (std::ranges::count(names("id", "index", "no", "no.", "#", "row", "rownames", "row.names", "rowid"), name) > 0)
    return true;
  if (heading.size() < 3 || !name.ends_with("id")) return false;
  const auto before = static_cast<unsigned char>(heading[heading.size() - 3]);
  return std::isalpha(before) == 0 || (std::islower(before) != 0 && heading[heading.size() - 2] == 'I');
}

bool only_rises_or_falls(const Column& column) {
  // A few rows may be in order by chance.
  constexpr std::int64_t fewest_rows = 5;
  std::vector<double> numbers = column.numbers;
  std::erase_if(numbers, [](double number) { return std::isnan(number); });
  if (std::ssize(numbers) < fewest_rows || !column.unit.empty() || !std::ranges::all_of(numbers, is_whole))
    return false;
  if (numbers.front() > numbers.back()) std::ranges::reverse(numbers);
  return std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end();
}

}  // namespace

Kind kind_of(const Column& column) {
  std::int64_t numbers = 0;
  std::unordered_set<std::string_view> words;
  for (std::int64_t row = 0; row < column.rows(); ++row) {
    if (column.is_number(row))
      ++numbers;
    else if (!is_missing(column.cell(row)))
      words.insert(column.cell(row));
  }
  if (words.empty()) return numbers > 0 ? Kind::numbers : Kind::empty;
  // Up to this many values may be categories, even if each comes once, or all but one are numbers.
  constexpr std::int64_t few_values = 20;
  const Census census(column);
  const bool has_stray_words = census.distinct > few_values && census.distinct >= 10 * std::ssize(words);
  if (column.unit == date_unit || has_stray_words) return Kind::numbers;
  if (!census.mostly_differ()) return Kind::categories;
  if (2 * census.sentences > column.rows()) return Kind::free_text;
  return census.distinct > few_values ? Kind::names : Kind::categories;
}

bool holds_ids(const Table& table, const Column& column, bool is_leading) {
  // pandas and R write their row names under no heading.
  const bool is_unheaded = table.has_header && column.position == 0 && column.heading.empty();
  const bool is_index = is_unheaded || column.heading.starts_with("Unnamed: 0");
  const Kind kind = kind_of(column);
  if (kind == Kind::names || (is_index && kind == Kind::numbers && column.unit.empty())) return true;
  if (kind == Kind::free_text || column.unit == date_unit) return false;
  if (is_index || names_ids(column.heading)) return Census(column).mostly_differ();
  return is_leading && kind == Kind::numbers && only_rises_or_falls(column);
}

bool could_be_classes(const Column& column) {
  constexpr std::int64_t most_values = 100;
  const auto is_fraction = [](double number) { return !std::isnan(number) && !is_whole(number); };
  if (column.unit == date_unit ||
      (kind_of(column) == Kind::numbers && std::ranges::any_of(column.numbers, is_fraction)))
    return false;
  const Census census(column, most_values);
  return census.distinct >= 2 && census.distinct <= most_values && !census.mostly_differ();
}

bool has_tags(const Column& column) {
  for (std::int64_t row = 0; row < column.rows(); ++row) {
    if (data::tags_in(column.cell(row)).size() > 1) return true;
  }
  return false;
}

bool hold_pixels(const Columns& columns, bool is_shaped) {
  constexpr std::size_t fewest_pixels = 16;
  if (columns.empty() || (columns.size() < fewest_pixels && !is_shaped)) return false;
  std::size_t bright_columns = 0;
  std::int64_t damaged = 0;
  for (const Column* column : columns) {
    double brightest = 0;
    for (const double value : column->numbers) {
      if (std::isnan(value))
        ++damaged;
      else if (value < 0 || value > 255 || !is_whole(value))
        return false;
      else
        brightest = std::max(brightest, value);
    }
    bright_columns += brightest > 127 ? 1 : 0;
  }
  // A damaged cell is then reported. Counts and ratings are small whole numbers too, but seldom that large.
  return 100 * damaged <= std::ssize(columns) * columns[0]->rows() &&
         (is_shaped || 2 * bright_columns > columns.size());
}

}  // namespace kiln::detail::tables
