#pragma once

#include "table.hpp"

/// Every guess about a table. docs/data.md lists them in the same order.
namespace kiln::detail::tables {

struct Layout {
  char delimiter = ',';
  std::size_t title_rows = 0;
  bool has_header = false;
  /// Rows between the header and the data.
  std::size_t unit_rows = 0;
  /// One for each column; they are empty without a header.
  Fields headings = {};
  /// What to warn of, if anything.
  std::string doubt = {};
};

Layout guess_layout(std::string_view content, const OpenOptions& options);
bool is_footnote(const Fields& fields, std::size_t width);
/// The word, such as "Total", that shows the last row to be a sum of the others.
std::optional<std::string> total_in_last_row(const Table& table);

/// Whether a cell among numbers stands for no value.
bool is_missing(const std::string& cell);
/// As in "2.805", which only the rest of the table can tell from 2805.
bool may_split_thousands(const std::string& cell);
/// Turns texts such as "1,5", "$1,200.50" or "12 mm" into numbers.
void read_formatted_numbers(Table& table, char delimiter, const OpenOptions& options);
bool is_empty(const Column& column);
/// False for a column of categories.
bool holds_numbers(const Column& column);

using Columns = std::vector<const Column*>;

bool holds_ids(const Table& table, const Column& column);
/// With `is_shaped`, the user has said that a row is a picture.
bool holds_pixels(const Columns& columns, bool is_shaped);
/// The class column among `candidates`, which are in the file's order.
const Column& guess_class_column(const Table& table, const Columns& candidates, const OpenOptions& options);

/// The sorted classes of a column; none if they are whole numbers that are their own index.
Fields class_names(const Table& table, const Column& column);
/// Warns of classes that are likely to be mistakes.
void check_classes(const Table& table, const Column& column, const Rows& rows, const OpenOptions& options);

}  // namespace kiln::detail::tables
