#pragma once

#include <cmath>
#include <functional>

#include "kiln/data/table_encoding.hpp"

/// One reader for every table. docs/tables.md has its rules. Link `kiln::tables`.
namespace kiln::data {

/// What a table's file may not say itself. Where that matters, the reader stops and names the option.
struct TableOptions {
  /// Whether the first row is a header.
  std::optional<bool> header = {};
  /// For a file in which only numbers such as 2,805 have a mark.
  std::optional<DecimalMark> decimal_mark = {};
  /// For a file in which no day is above 12.
  std::optional<DateOrder> date_order = {};
  /// That of the training data, for a table that a trained model is to read.
  std::optional<TableEncoding> encoding = {};
  /// Headings that the caller is going to ask for. They show which row is the header.
  std::vector<std::string> wanted_headings = {};
  /// Told of lines that are left out, and of cells that a model has never seen. By default that goes to standard error.
  std::function<void(const std::string&)> on_warning = {};
};

/// One column of a table.
class Column {
 public:
  std::string heading;        ///< As the file has it, which may be empty.
  std::string name;           ///< The heading, made unique and not empty.
  std::int64_t position = 0;  ///< From 0.
  /// For each row; NaN where the cell is no number. A date is the days since 1970.
  std::vector<double> numbers;
  /// What each number is written with, such as "mm", or "date".
  std::string unit;
  /// Why `numbers` may be wrong, if the file does not say how to read them.
  std::string doubt;

  /// The number of rows.
  std::int64_t rows() const { return std::ssize(ends_); }
  /// A cell without its quotes.
  std::string_view cell(std::int64_t row) const;
  /// Whether it has a number.
  bool is_number(std::int64_t row) const { return !std::isnan(numbers[row]); }
  /// The cell without spaces around it, and with each number in one spelling, so that 1 and 1.0 are one category.
  std::string category(std::int64_t row) const;
  /// Adds a row.
  void push_back(std::string_view text);

 private:
  std::string characters_;
  std::vector<std::uint32_t> ends_;
};

/// The rows of data in a file.
struct Table {
  std::string file;                              ///< For messages.
  bool has_header = false;                       ///< Whether the columns have headings.
  std::vector<Column> columns = {};              ///< Without empty ones at the right.
  std::vector<std::int64_t> lines = {};          ///< The line on which each row starts.
  std::optional<DecimalMark> decimal_mark = {};  ///< If the file shows it.
  std::optional<DateOrder> date_order = {};      ///< If the file shows it.

  /// The column with this name, or failing that with this name in another case, or null.
  const Column* find(const std::string& name) const;
  /// The same, or the column with this number from 1. Throws if there is none.
  const Column& at(const std::string& name_or_number) const;
};

/// Reads a file. Errors name it, and the line.
Table read_table(const std::string& path, const TableOptions& options = {});
/// The same for the bytes of a file called `name`.
Table parse_table(std::string_view bytes, const std::string& name, const TableOptions& options = {});

/// Whether the name ends as a table's may: in .csv, .tsv, .tab, .data, .dat or .txt.
bool has_table_suffix(const std::string& path);
/// Whether the start of a text file is rows and columns, and not prose.
bool holds_table(const std::string& path);

}  // namespace kiln::data
