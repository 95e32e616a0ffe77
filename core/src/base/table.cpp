#include "kiln/base/table.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kiln::detail {

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    aligns_right_.push_back(heading.ends_with('>'));
    if (aligns_right_.back()) heading.pop_back();
  }
  rows_.push_back(std::move(headings));
}

void Table::add(std::vector<std::string> row) {
  for (std::string& cell : row) cell = printable(cell);
  rows_.push_back(std::move(row));
}

std::string Table::text() const {
  constexpr std::size_t widest_column = 60;  // one long name must not pad every row
  std::vector<std::size_t> widths(aligns_right_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::clamp(row[i].size(), widths[i], widest_column);
  }
  std::string lines;
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      lines +=
          aligns_right_[i] ? fmt::format("{:>{}}  ", row[i], widths[i]) : fmt::format("{:<{}}  ", row[i], widths[i]);
    }
    lines.erase(lines.find_last_not_of(' ') + 1);
    lines += '\n';
  }
  return lines;
}

std::string grouped_digits(std::int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

}  // namespace kiln::detail
