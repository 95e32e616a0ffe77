#pragma once

#include "rules.hpp"

namespace kiln::detail::tables {

/// How to encode `column`, from its cells in `rows` alone.
data::ColumnEncoding fit_column(const Column& column, const Rows& rows);
/// The same for a column that must hold numbers.
data::ColumnEncoding fit_numbers(const Column& column, const Rows& rows);

/// The columns of `table` that a trained model reads. The target is null if the table does not have it.
struct Matched {
  Columns features;
  const Column* target = nullptr;
};
Matched match_columns(const Table& table, const data::TableEncoding& encoding);

/// Those rows of the matched features, as `options.preprocessing` encodes them.
std::shared_ptr<const data::Samples> encoded_samples(const Table& table, const Columns& features, const Rows& rows,
                                                     const OpenOptions& options);

/// The rows whose target is not missing, with a warning if there are others.
Rows labelled_rows(const Table& table, const Column& target, bool takes_words, const OpenOptions& options);
data::LabelledSet encoded_examples(const Table& table, const Matched& columns, const Rows& rows,
                                   const OpenOptions& options);

}  // namespace kiln::detail::tables
