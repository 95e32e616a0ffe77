#pragma once

#include "table.hpp"

/// Every guess about a table. docs/data.md lists them in the same order.
namespace kiln::detail::tables {

struct Layout {
  char delimiter = ',';
  std::size_t title_rows = 0;
  bool has_header = false;
  /// One for each column; they are empty without a header.
  Fields headings = {};
  /// What to warn of, if anything.
  std::string doubt = {};
};

Layout guess_layout(std::string_view content, const OpenOptions& options);
bool is_footnote(const Fields& fields, std::size_t width);

/// Whether a cell among numbers stands for no value.
bool is_missing(const std::string& cell);
/// Turns texts such as "1,5", "$1,200.50" or "12%" into numbers, if most of the column's texts are such.
void read_formatted_numbers(Column& column, const Rows& lines, char delimiter);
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
