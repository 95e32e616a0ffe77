#pragma once

#include <optional>
#include <string_view>

#include "kiln/data/csv.hpp"
#include "kiln/io/csv_records.hpp"

namespace kiln::detail {

/// The number that all of `text` spells, with `decimal_mark` for the point.
std::optional<double> parse_number(std::string_view text, char decimal_mark = '.');

}  // namespace kiln::detail
