#pragma once

#include "cells.hpp"

/// Numbers as spreadsheets format them: with a currency, a percent sign or a unit, and digits in groups of three.
namespace kiln::detail::tables {

std::optional<double> parse_number(std::string_view cell, data::DecimalMark mark);
/// With either mark.
std::optional<double> any_number(std::string_view cell);
inline bool is_any_number(const std::string& cell) { return any_number(cell).has_value(); }

/// Sets the `numbers`, `unit` and `doubt` of each column, and the table's `decimal_mark`.
void read_numbers(Table& table, char delimiter, const TableOptions& options);

}  // namespace kiln::detail::tables
