#include "dates.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <ctime>

namespace kiln::detail::tables {
namespace {

using data::DateOrder;

constexpr std::array plain_dates{"%Y-%m-%d",      "%Y/%m/%d",     "%Y.%m.%d", "%Y-%m",    "%d.%m.%Y",  "%d.%m.%y",
                                 "%d %b %Y",      "%d-%b-%Y",     "%d-%b-%y", "%d %b %y", "%b %d, %Y", "%b %d %Y",
                                 "%a, %b %d, %Y", "%a, %d %b %Y", "%b %Y",    "%b-%Y",    "%b-%y",     "%m/%Y"};
constexpr std::array day_first_dates{"%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"};
constexpr std::array month_first_dates{"%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"};

/// The part of a day that all of `text` gives, in UTC if it has a zone.
std::optional<double> time_of_day(const char* text) {
  for (const char* format : {"%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M"}) {
    std::tm time{};
    const char* rest = strptime(text, format, &time);
    if (rest == nullptr) continue;
    if (*rest == '.') rest += 1 + std::strspn(rest + 1, "0123456789");
    std::tm zone{};
    if (*rest != '\0' && trimmed(rest) != "UTC") {
      rest = strptime(rest, " %z", &zone);
      if (rest == nullptr || *rest != '\0') continue;
    }
    return static_cast<double>((time.tm_hour * 60 + time.tm_min) * 60 + time.tm_sec - zone.tm_gmtoff) / (24 * 60 * 60);
  }
  return std::nullopt;
}

std::optional<double> date_in(const std::string& cell, std::span<const char* const> formats) {
  namespace chrono = std::chrono;
  for (const char* format : formats) {
    std::tm time{};
    time.tm_mday = 1;
    const char* rest = strptime(cell.c_str(), format, &time);
    if (std::string_view(format).ends_with('y')) {
      // As in Excel, a year of two digits is from 1930 to 2029. "1.2.3" is a version.
      if (time.tm_year >= 130) time.tm_year -= 100;
      if (cell.size() < 8 && cell.find('.') != std::string::npos) continue;
    }
    const chrono::year_month_day date = chrono::year(time.tm_year + 1900) / (time.tm_mon + 1) / time.tm_mday;
    // "%Y" would take a year of two digits for one in antiquity.
    if (rest == nullptr || !date.ok() || date.year() < chrono::year(1000)) continue;
    const std::size_t gap = std::strspn(rest, "T, ");
    if (*rest != '\0' && gap == 0) continue;
    if (const std::optional<double> part = *rest == '\0' ? 0 : time_of_day(rest + gap))
      return static_cast<double>(chrono::sys_days(date).time_since_epoch().count()) + *part;
  }
  return std::nullopt;
}

std::optional<double> parse_date(std::string_view text, DateOrder order) {
  constexpr std::size_t longest = 48;
  if (text.size() > longest) return std::nullopt;
  const std::string cell(trimmed(text));
  if (const std::optional<double> date = date_in(cell, plain_dates)) return date;
  if (const std::optional<double> time = time_of_day(cell.c_str())) return time;
  return date_in(cell, order == DateOrder::day_first ? day_first_dates : month_first_dates);
}

/// The first cells are enough to pass over a column of numbers or words.
bool starts_with_dates(const Column& column) {
  int balance = 0;
  for (std::int64_t row = 0, seen = 0; row < column.rows() && seen < 10; ++row) {
    if (!column.is_number(row) && is_missing(column.cell(row))) continue;
    ++seen;
    const bool is_date = !column.is_number(row) && (parse_date(column.cell(row), DateOrder::day_first) ||
                                                    parse_date(column.cell(row), DateOrder::month_first));
    balance += is_date ? 1 : -1;
  }
  return balance > 0;
}

/// Rows that tell a column's order, or that need it.
struct OrderEvidence {
  explicit OrderEvidence(const Column& column) {
    for (std::int64_t row = 0; row < column.rows(); ++row) {
      const std::optional<double> day_first = parse_date(column.cell(row), DateOrder::day_first);
      const std::optional<double> month_first = parse_date(column.cell(row), DateOrder::month_first);
      if (day_first == month_first) continue;
      if (day_first && month_first)
        takes_either = row;
      else
        (day_first ? needs_day_first : needs_month_first) = row;
    }
  }
  std::optional<DateOrder> order() const {
    if (needs_day_first) return DateOrder::day_first;
    return needs_month_first ? std::optional(DateOrder::month_first) : std::nullopt;
  }

  std::optional<std::int64_t> needs_day_first;
  std::optional<std::int64_t> needs_month_first;
  std::optional<std::int64_t> takes_either;
};

}  // namespace

void read_dates(Table& table, const TableOptions& options) {
  std::vector<std::pair<Column*, OrderEvidence>> columns;
  table.date_order = options.date_order;
  for (Column& column : table.columns) {
    if (!starts_with_dates(column)) continue;
    columns.emplace_back(&column, column);
    if (!table.date_order) table.date_order = columns.back().second.order();
  }
  if (!table.date_order && options.encoding) table.date_order = options.encoding->date_order;

  for (const auto& [column, evidence] : columns) {
    const std::optional<DateOrder> order = evidence.order() ? evidence.order() : table.date_order;
    column->unit = date_unit;
    column->doubt = "";
    if (evidence.needs_day_first && evidence.needs_month_first) {
      column->doubt =
          text("{}: its day comes first, but in line {} the month does; use one order",
               place_of(table, *column, *evidence.needs_day_first), table.lines[*evidence.needs_month_first]);
    } else if (evidence.takes_either && !order) {
      column->doubt = text("{}: in '{:.40}', the day and the month cannot be told apart; say which is first with {}",
                           place_of(table, *column, *evidence.takes_either), column->cell(*evidence.takes_either),
                           option("date_order"));
    }
    for (std::int64_t row = 0; row < column->rows(); ++row)
      column->numbers[row] = parse_date(column->cell(row), order.value_or(DateOrder::day_first)).value_or(NAN);
  }
}

}  // namespace kiln::detail::tables
