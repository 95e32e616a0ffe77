#pragma once

#include "cells.hpp"

namespace kiln::detail::tables {

inline constexpr std::string_view date_unit = "date";

/// Gives each column of dates or times its `numbers`, in days, and sets the table's `date_order`.
void read_dates(Table& table, const TableOptions& options);

}  // namespace kiln::detail::tables
