#pragma once

#include "cells.hpp"

namespace kiln::detail::tables {

/// Decides which column of a training file is the target, and which are features. It has all the rows.
data::TableRows choose_columns(Table table, const data::TableSplitOptions& options, Fields& notes);

}  // namespace kiln::detail::tables
