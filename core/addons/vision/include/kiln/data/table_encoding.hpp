#pragma once

#include "kiln/base/describe.hpp"

/// How the columns of a table become a model's input and target. `open_splits` works this out from the training rows.
namespace kiln::data {

using kiln::operator==;

/// What a model predicts.
enum class Task : std::uint8_t {
  classification,  ///< One of several classes.
  regression,      ///< A number.
};
constexpr auto names_of(Task) { return names("classification", "regression"); }

/// One column of a table: numbers, or categories.
struct ColumnEncoding {
  static constexpr std::string_view type_name = "ColumnEncoding";
  /// Its heading, by which it is found in another table.
  std::string name;
  /// Its place in the training file, from 0, by which it is found where there is no header.
  std::int64_t position = 0;
  /// A number x becomes (x - mean) / deviation, and a missing one 0.
  double mean = 0;
  /// The standard deviation, or 1 for a constant column.
  double deviation = 1;
  /// Whether a second feature is 1 where the number is missing.
  bool marks_missing = false;
  /// If there are any, each has a feature that is 1 in its rows. For a target, these are the classes.
  std::vector<std::string> categories = {};

  /// A model's output in this column's own units.
  double restored(double output) const { return output * deviation + mean; }
};

/// The columns that a model reads and predicts.
struct TableEncoding {
  static constexpr std::string_view type_name = "TableEncoding";
  /// In the order of the model's input.
  std::vector<ColumnEncoding> features;
  /// Reset this to train the same features toward another target.
  std::optional<ColumnEncoding> target = {};
  /// What the target is.
  Task task = Task::classification;
  /// Whether the training file had a header.
  bool has_header = false;
  /// How many columns it had.
  std::int64_t columns = 0;
};

}  // namespace kiln::data
