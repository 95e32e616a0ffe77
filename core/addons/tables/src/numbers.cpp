#include "numbers.hpp"

#include <algorithm>
#include <charconv>
#include <set>

namespace kiln::detail::tables {
namespace {

using data::DecimalMark;

constexpr std::string_view digits = "0123456789";

std::optional<double> plain_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || std::isnan(value)) return std::nullopt;
  return value;
}

void replace_all(std::string& text, std::string_view old, std::string_view replacement) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos;) text.replace(at, old.size(), replacement);
}

/// Removes the marks between groups of three digits. False if the first group shows that they are none.
bool remove_groups(std::string& number, DecimalMark mark) {
  const std::string_view group_marks = mark == DecimalMark::point ? ", '" : ". '";
  const std::size_t whole = std::min(number.find(mark == DecimalMark::point ? '.' : ','), number.size());
  std::size_t end = whole;
  for (; end > 4 && group_marks.find(number[end - 4]) != std::string_view::npos; end -= 4) number.erase(end - 4, 1);
  return end == whole || (end <= 3 && number[0] != '0');
}

/// The unit that every cell of a column ends in, as in "39.1 mm", or nothing.
std::string shared_unit(const Column& column) {
  std::string_view unit;
  for (std::int64_t row = 0; row < column.rows(); ++row) {
    const std::string_view cell = trimmed(column.cell(row));
    if (is_missing(cell) || cell == unit) continue;
    const std::size_t end = cell.find_last_of(digits) + 1;
    if (any_number(cell) || !any_number(cell.substr(0, end))) return "";
    if (!unit.empty() && trimmed(cell.substr(end)) != unit) return "";
    unit = trimmed(cell.substr(end));
  }
  return std::string(unit);
}

std::string_view without_unit(const Column& column, std::int64_t row) {
  std::string_view cell = trimmed(column.cell(row));
  if (cell.ends_with(column.unit)) cell.remove_suffix(column.unit.size());
  return cell;
}

/// What a column's own cells say about its decimal mark. Each member but the last is a row that shows it.
struct MarkEvidence {
  explicit MarkEvidence(const Column& column) {
    std::int64_t words = 0;
    for (std::int64_t row = 0; row < column.rows(); ++row) {
      const std::string_view cell = without_unit(column, row);
      const std::optional<double> with_point = parse_number(cell, DecimalMark::point);
      if (with_point && needs_point) continue;
      const bool has_mark = cell.find_first_of(".,") != std::string_view::npos;
      const std::optional<double> with_comma = has_mark ? parse_number(cell, DecimalMark::comma) : with_point;
      if (with_point && with_comma)
        (has_mark ? takes_either : has_no_mark) = row;
      else if (with_point || with_comma)
        (with_point ? needs_point : needs_comma) = row;
      else if (!is_missing(cell))
        ++words;
    }
    is_of_words = 2 * words > column.rows();
  }

  std::optional<std::int64_t> needs_point;
  std::optional<std::int64_t> needs_comma;
  /// Such as "2,805".
  std::optional<std::int64_t> takes_either;
  std::optional<std::int64_t> has_no_mark;
  bool is_of_words = false;
};

/// The mark of a column in which each has three digits after it, if nothing but custom tells.
DecimalMark customary_mark(const Table& table, Column& column, const MarkEvidence& evidence, char delimiter) {
  const std::string_view example = column.cell(*evidence.takes_either);
  const bool has_comma = example.find(',') != std::string_view::npos;
  // Thousands would leave the small numbers without a mark. A fixed number of decimals would not.
  if (evidence.has_no_mark || has_comma != (delimiter == ';')) {
    column.doubt = text("{}: '{:.40}' could be thousands or a fraction; say which with {}",
                        place_of(table, column, *evidence.takes_either), example, option("decimal_mark"));
  }
  return has_comma ? DecimalMark::comma : DecimalMark::point;
}

}  // namespace

std::optional<double> parse_number(std::string_view cell, DecimalMark mark) {
  if (mark == DecimalMark::point || cell.find('.') == std::string_view::npos) {
    if (const std::optional<double> number = plain_number(cell)) return number;
  }
  constexpr std::size_t longest = 64;
  cell = trimmed(cell);
  if (cell.size() > longest || cell.find_first_of(digits) == std::string_view::npos) return std::nullopt;
  // Accountants put a loss in brackets.
  const bool is_bracketed = cell.starts_with('(') && cell.ends_with(')');
  std::string text(is_bracketed ? cell.substr(1, cell.size() - 2) : cell);
  for (const std::string_view sign : {"$", "€", "£", "¥", "%", "\u00A0", "\u202F", "’"}) replace_all(text, sign, " ");
  replace_all(text, "\u2212", "-");
  const bool has_minus = trimmed(text).starts_with('-');
  std::string number(trimmed(trimmed(text).substr(has_minus ? 1 : 0)));
  if (number.starts_with('-') || number.ends_with(',') || !remove_groups(number, mark)) return std::nullopt;
  if (mark == DecimalMark::comma) {
    if (number.find('.') != std::string::npos) return std::nullopt;
    std::ranges::replace(number, ',', '.');
  }
  const std::optional<double> value = plain_number(number);
  return value && (has_minus || is_bracketed) ? -*value : value;
}

std::optional<double> any_number(std::string_view cell) {
  const std::optional<double> number = parse_number(cell, DecimalMark::point);
  return number ? number : parse_number(cell, DecimalMark::comma);
}

void read_numbers(Table& table, char delimiter, const TableOptions& options) {
  std::vector<MarkEvidence> evidence;
  std::set<DecimalMark> shown;
  for (Column& column : table.columns) {
    column.unit = shared_unit(column);
    const MarkEvidence& found = evidence.emplace_back(column);
    if (found.needs_point && !found.is_of_words) shown.insert(DecimalMark::point);
    if (found.needs_comma && !found.is_of_words) shown.insert(DecimalMark::comma);
  }
  table.decimal_mark = options.decimal_mark;
  if (!table.decimal_mark && shown.size() == 1) table.decimal_mark = *shown.begin();
  const std::optional<DecimalMark> trained = options.encoding ? options.encoding->decimal_mark : std::nullopt;
  // Commas between cells speak for the point. Where the training data had the comma, neither is believed.
  const bool has_commas = delimiter == ',' && table.columns.size() > 1;
  if (!table.decimal_mark && !has_commas) table.decimal_mark = trained;
  if (!table.decimal_mark && has_commas && trained != DecimalMark::comma) table.decimal_mark = DecimalMark::point;

  for (Column& column : table.columns) {
    const MarkEvidence& own = evidence[column.position];
    DecimalMark mark = table.decimal_mark.value_or(DecimalMark::point);
    if (own.needs_point || own.needs_comma)
      mark = own.needs_comma ? DecimalMark::comma : DecimalMark::point;
    else if (own.takes_either && !table.decimal_mark)
      mark = customary_mark(table, column, own, delimiter);
    const bool has_both = own.needs_point && own.needs_comma;
    if (has_both) {
      column.doubt = text("{}: it has a decimal comma, but line {} has a point; use one",
                          place_of(table, column, *own.needs_comma), table.lines[*own.needs_point]);
    }
    column.numbers.reserve(table.lines.size());
    for (std::int64_t row = 0; row < column.rows(); ++row) {
      const std::string_view cell = without_unit(column, row);
      column.numbers.push_back((has_both ? any_number(cell) : parse_number(cell, mark)).value_or(NAN));
    }
  }
}

}  // namespace kiln::detail::tables
