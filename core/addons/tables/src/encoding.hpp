#pragma once

#include "cells.hpp"

/// From cells to a model's numbers.
namespace kiln::detail::tables {

using Rows = std::vector<std::int64_t>;

/// How to encode a feature, from its cells in `rows` alone.
data::ColumnEncoding fit_column(const Table& table, const Column& column, const Rows& rows);
/// The same for a column that must hold numbers.
data::ColumnEncoding fit_numbers(const Table& table, const Column& column, const Rows& rows);
/// Throws if the column's numbers are in doubt, or of another unit than in training.
void require_same_meaning(const Table& table, const Column& column, const data::ColumnEncoding& encoding);
/// Throws unless the cell is a number.
float standardised(const Table& table, const Column& column, std::int64_t row, const data::ColumnEncoding& encoding);

}  // namespace kiln::detail::tables
