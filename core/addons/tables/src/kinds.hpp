#pragma once

#include "cells.hpp"

/// What a column holds.
namespace kiln::detail::tables {

enum class Kind : std::uint8_t {
  empty,
  /// Also dates, and numbers with a few words among them, which are mistakes.
  numbers,
  categories,
  /// Short texts that mostly differ.
  names,
  /// Sentences that mostly differ.
  free_text,
};

Kind kind_of(const Column& column);
/// Whether it only numbers or names its rows. `is_leading` says that no feature stands before it.
bool holds_ids(const Table& table, const Column& column, bool is_leading);
bool could_be_classes(const Column& column);
/// Whether any cell has several, as "cat|dog" does.
bool has_tags(const Column& column);
/// With `is_shaped`, the user has said that a row is a picture.
bool hold_pixels(const Columns& columns, bool is_shaped);

}  // namespace kiln::detail::tables
