#pragma once

#include <cmath>

#include "../data/sources.hpp"

/// Tables of any kind. table.cpp reads the cells, rules.cpp makes every guess, and encoding.cpp gives a model numbers.
namespace kiln::detail::tables {

using Fields = std::vector<std::string>;
using Rows = std::vector<std::int64_t>;
using data::OpenOptions;

struct Column {
  /// As the file has it, which may be empty.
  std::string heading;
  /// The heading, made unique and not empty.
  std::string name;
  std::int64_t position = 0;
  /// For each row; NaN where the cell is no number.
  std::vector<double> numbers;
  /// Each text that is no number, once.
  Fields words;
  /// For the rows of such texts, the index in `words`.
  std::vector<std::int32_t> word_of;
  /// A line with a decimal comma and one with a point, or 0.
  std::int64_t comma_line = 0;
  std::int64_t point_line = 0;

  std::int64_t rows() const { return std::ssize(numbers); }
  bool is_number(std::int64_t row) const { return !std::isnan(numbers[row]); }
  /// The cell, with each number in one spelling, so that 1 and 1.0 are one category.
  std::string spelled(std::int64_t row) const {
    return is_number(row) ? text("{}", numbers[row] + 0.0) : words[word_of[row]];
  }
};

struct Table {
  std::string file;
  bool has_header = false;
  std::vector<Column> columns;
  /// The line on which each row starts.
  Rows lines;

  /// The column with this heading, or failing that with this heading in another case, or null.
  const Column* find(const std::string& name) const;
};

/// The headings in `options.preprocessing.table` help to tell a header.
Table read_table(const std::string& file, const OpenOptions& options);

/// In one case and one Unicode form.
std::string folded(const std::string& name);

}  // namespace kiln::detail::tables
