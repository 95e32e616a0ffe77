#pragma once

#include "kiln/base/tensor_data.hpp"
#include "kiln/data/table.hpp"

/// From the files of a table to a model's inputs and targets.
namespace kiln::data {

/// Data with more classes is refused.
inline constexpr std::int64_t most_classes = 100'000;

/// The options of `open_table_splits`. A column is named by its heading, or by its number from 1.
struct TableSplitOptions {
  TableOptions table = {};                        ///< How the files are read.
  std::optional<std::string> label_column = {};   ///< The target.
  std::vector<std::string> ignored_columns = {};  ///< No features.
  std::vector<std::string> kept_columns = {};     ///< Features, although they look like ids.
  /// What the target is. By default it is a class, and labels that look like several are an error.
  std::optional<Task> task = {};
  /// The classes of a trained model. They are kept if they include all of the data's.
  std::vector<std::string> classes = {};
  /// If it is set, the features are this column of texts, or for "text" the only one there is, and any "text_pair".
  std::optional<std::string> text_column = {};
  bool is_shaped = false;         ///< Whether the user has said that a row is a picture.
  std::uint64_t seed = 0;         ///< For `hold_out`.
  bool needs_validation = false;  ///< For `hold_out`.
  /// With an encoding: the training file is not read if another has labels.
  bool is_for_testing = false;
  bool reads_validation_file = true;  ///< Whether val.csv counts.
  /// The scale of a trained regression of texts, which has no encoding.
  std::optional<ColumnEncoding> trained_target = {};
};

/// Rows of a table, with the columns that a model reads.
struct TableRows {
  std::shared_ptr<const Table> table;        ///< It owns the columns.
  std::vector<const Column*> features = {};  ///< In the order of the encoding.
  const Column* target = nullptr;            ///< Null if the table does not have it.
  std::vector<std::int64_t> rows = {};       ///< Their indices.
  std::vector<std::int64_t> labels = {};     ///< For classification, the class of each.
  std::vector<float> values = {};            ///< The standardised target of each, or all its `tag_marks`.

  /// All the rows of `table`, without their targets. Throws if it lacks a feature of `encoding`.
  static TableRows of(Table table, const TableEncoding& encoding);
  /// f32 [rows, features], as `options.encoding` says.
  TensorData encode(const TableOptions& options) const;
};

/// The labelled rows of each file that there is.
struct TableSplits {
  TableEncoding encoding = {};               ///< Its scales are those of the rows that `hold_out` keeps for training.
  std::optional<TableRows> train = {};       ///< Nothing has been held out of these yet.
  std::optional<TableRows> validation = {};  ///< Only if there are both this and `test`.
  std::optional<TableRows> test = {};        ///< Of test.csv, or else of val.csv.
  std::vector<std::string> notes = {};       ///< How the data was read, for the user.
};

/// The tags in a label such as "cat|dog".
std::vector<std::string> tags_in(std::string_view label);
/// For each of `classes`, 1 if it is among those tags, else 0. Throws on any other tag.
std::vector<float> tag_marks(std::string_view label, const std::vector<std::string>& classes);

/// Whether `source` is a file with a table's suffix, or a folder with such a file called "train".
bool is_table_source(const std::string& source);
/// Reads a table, or a folder with train.csv, and val.csv or test.csv.
TableSplits open_table_splits(const std::string& source, const TableSplitOptions& options = {});

/// The table does not say which column to predict.
class UnknownTarget : public Error {
 public:
  using Error::Error;

  std::string example;     ///< The name of a column that could be meant.
  bool is_amount = false;  ///< Whether that one needs regression.
};

/// The indices of a training file's samples, by what they serve for.
struct HeldOut {
  std::vector<std::int64_t> train = {};       ///< The rest.
  std::vector<std::int64_t> validation = {};  ///< A tenth of what `test` leaves, if that was asked for.
  std::vector<std::int64_t> test = {};        ///< A tenth, if that was asked for.
};
/// Splits `count` samples at random.
HeldOut hold_out(std::int64_t count, bool needs_test, bool needs_validation, std::uint64_t seed);

}  // namespace kiln::data

namespace kiln::detail {

/// `source`, or the table called "train" in that folder.
std::string training_table(const std::string& source);
/// Throws if a class has a name such as "cat|dog".
void require_no_tags(const std::string& source, const std::vector<std::string>& classes);

/// Moves a tenth of `splits.train` to each of `test` and `validation` that is not null, and says so in the notes.
template <class Splits, class Set>
void hold_out_tenths(Splits& splits, Set* test, Set* validation, std::uint64_t seed) {
  const data::HeldOut parts = data::hold_out(splits.train.size(), test != nullptr, validation != nullptr, seed);
  if (test != nullptr) {
    *test = splits.train.subset(parts.test);
    splits.notes.emplace_back("there is no labelled test split, so a tenth is held out");
  }
  if (validation != nullptr) {
    *validation = splits.train.subset(parts.validation);
    splits.notes.emplace_back("there is no validation split, so a tenth of the training data is held out for one");
  }
  splits.train = splits.train.subset(parts.train);
}

}  // namespace kiln::detail
