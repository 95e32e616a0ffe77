#pragma once

#include "dialect.hpp"

namespace kiln::detail::tables {

/// Where the data stands among a file's records.
struct Layout {
  /// Titles, the header and its units start on lines up to this one.
  std::int64_t last_line_above = 0;
  bool has_header = false;
  /// One for each column. They are empty without a header.
  Fields headings = {};
  /// The fields that each row must have. Empty ones at the right may be left out.
  std::size_t least_width = 0;
  /// What to warn of, if anything.
  std::string warning = {};
};

/// `records` are from `first_records`.
Layout find_layout(const std::vector<Record>& records, const TableOptions& options);

}  // namespace kiln::detail::tables
