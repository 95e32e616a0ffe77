#pragma once

#include "kiln/base/describe.hpp"

/// How the columns of a table become a model's input and target. `open_table_splits` works this out from the training
/// rows.
namespace kiln::data {

using kiln::operator==;

/// What a model predicts.
enum class Task : std::uint8_t {
  classification,  ///< One of several classes.
  regression,      ///< One number or several.
  multilabel,      ///< Any number of classes at once.
  segmentation,    ///< A class for each cell of a picture or a volume.
};
constexpr auto names_of(Task) { return names("classification", "regression", "multilabel", "segmentation"); }

/// What stands between a number's whole part and its fraction. The other mark then groups thousands.
enum class DecimalMark : std::uint8_t { point, comma };
constexpr auto names_of(DecimalMark) { return names("point", "comma"); }

/// How a date such as 01/02/2024 is read.
enum class DateOrder : std::uint8_t { day_first, month_first };
constexpr auto names_of(DateOrder) { return names("day-first", "month-first"); }

/// What is done to a table's numbers.
enum class Scaling : std::uint8_t {
  standardised,  ///< By each column's mean and deviation.
  none,          ///< Nothing, and none may be missing.
  pixels,        ///< The same, but they are 8-bit pixels, which a data set divides by 255.
};
constexpr auto names_of(Scaling) { return names("standardised", "none", "pixels"); }

/// One column of a table: numbers, or categories.
struct ColumnEncoding {
  static constexpr std::string_view type_name = "ColumnEncoding";
  /// Its heading, by which it is found in another table.
  std::string name;
  /// Its place in the training file, from 0, by which it is found where there is no header.
  std::int64_t position = 0;
  /// A number x becomes (x - mean) / deviation, and a missing one 0.
  double mean = 0;
  /// The standard deviation, or 0 for a column that was constant in training, and so has no effect.
  double deviation = 1;
  /// Whether a second feature is 1 where the number is missing.
  bool marks_missing = false;
  /// If there are any, each has a feature that is 1 in its rows. For a target, these are the classes; without any,
  /// a label is the number of its class.
  std::vector<std::string> categories = {};
  /// What its numbers were written with, such as "mm", or "date".
  std::string unit = {};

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
  /// Of all the features.
  Scaling scaling = Scaling::standardised;
  /// That of the training file, if it showed one. It serves for a file that shows none.
  std::optional<DecimalMark> decimal_mark = {};
  /// Likewise.
  std::optional<DateOrder> date_order = {};
  /// Whether a word among numbers counts as missing, as it did for the models of earlier releases, or is an error.
  bool takes_words_for_missing = false;

  /// For a model that takes `count` numbers as they are, under these `headings` if there are any. The class is in the
  /// column headed "label", or else in the first.
  static TableEncoding of_plain_numbers(std::int64_t count, const std::vector<std::string>& headings = {});
};

}  // namespace kiln::data
