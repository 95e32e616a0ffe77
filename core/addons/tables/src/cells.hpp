#pragma once

#include "kiln/base/option.hpp"
#include "kiln/base/text.hpp"
#include "kiln/data/table_splits.hpp"

/// What the parts of the table reader share.
namespace kiln::detail::tables {

using data::Column;
using data::Table;
using data::TableOptions;
using Columns = std::vector<const Column*>;
using Fields = std::vector<std::string>;

std::string_view trimmed(std::string_view cell);
/// In one case and one Unicode form.
std::string folded(std::string_view name);
/// The fields up to the last that is not empty. Spreadsheets add empty columns.
std::size_t filled_width(const Fields& fields);

/// Whether a cell stands for no value, as in pandas.
bool is_missing_word(std::string_view cell);
/// Among numbers, "none", "-" and "." do too.
bool is_missing(std::string_view cell);
/// Whether a cell has so many words that it is prose.
bool is_sentence(std::string_view cell);

/// "'a', 'b' and 3 more".
std::string listed(const Fields& names);
std::string listed(const Columns& columns);
/// "t.csv: line 9, 'price'".
std::string place_of(const Table& table, const Column& column, std::int64_t row);

}  // namespace kiln::detail::tables
