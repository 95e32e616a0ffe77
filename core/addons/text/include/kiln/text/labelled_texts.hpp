#pragma once

#include "kiln/data/loader.hpp"
#include "kiln/data/table_encoding.hpp"
#include "kiln/text/tokenizer.hpp"

namespace kiln::text {

/// Marks the places after the end of a text in a padded batch. It is no token's id.
inline constexpr std::int64_t padding_id = -1;

/// The ids of several texts as i64 [N, T], where T is the greatest length and `padding_id` fills the shorter ones.
TensorData pad(const std::vector<Tokens>& texts);

/// The same for pairs of texts. If any token has a type but 0, it is [N, 2, T]: each row's ids, and then their types.
TensorData pad_pairs(const std::vector<Encoding>& pairs);

/// Texts with a target each.
struct LabelledTexts {
  std::vector<std::string> texts;    ///< As their file has them.
  std::vector<std::int64_t> labels;  ///< The class of each, for classification.
  /// The second text of each, or empty if these are no pairs.
  std::vector<std::string> pairs = {};
  /// In the place of `labels`: the standardised target of each, or 0 or 1 for each class.
  std::vector<std::vector<float>> values = {};

  /// The number of texts.
  std::int64_t size() const { return std::ssize(texts); }
  /// Differs if the texts or the labels do.
  std::uint64_t fingerprint() const;
  /// The texts with these indices.
  LabelledTexts subset(const std::vector<std::int64_t>& indices) const;

  /// How many of the texts have more than `max_length` tokens.
  std::int64_t count_longer(const Tokenizer& tokenizer, std::int64_t max_length) const;
  /// Tokenizes the texts once, and cuts each to `max_length` tokens. A batch is from `pad_pairs`, with classes [N] or
  /// values [N, K].
  data::Loader<data::Example> loader(const Tokenizer& tokenizer, std::int64_t max_length,
                                     const data::LoaderOptions& options = {}) const;
};

/// The options of `open_text_splits`.
struct TextSplitOptions {
  /// The heading of the texts, or their column's number from 1. Without a column "text", it is the only one of texts.
  std::string text_column = "text";
  /// The same for the classes. By default it is found as in any table.
  std::optional<std::string> label_column = {};
  std::uint64_t seed = 0;  ///< Chooses the tenth that is held out where there is no test split.
  bool holds_out = true;   ///< If not, data without a test split is all in `test`.
  /// Whether a tenth of the training data becomes a validation split, on which an epoch or a setting can be chosen.
  bool needs_validation = false;
  /// Whether the first row is a header, if the file does not show it.
  std::optional<bool> header = {};
  /// Columns that are neither the texts nor the classes.
  std::vector<std::string> ignored_columns = {};
  /// The classes of a trained model. They are kept if they include all of the data's.
  std::vector<std::string> classes = {};
  /// Whether a folder's val.csv counts.
  bool reads_validation_file = true;
  /// What the target is. By default it is a class, and labels that look like several are an error.
  std::optional<data::Task> task = {};
  /// The scale of a trained regression. By default the training texts decide.
  std::optional<data::ColumnEncoding> trained_target = {};
};

/// What `open_text_splits` found.
struct TextSplits {
  LabelledTexts train;               ///< To train on.
  LabelledTexts test;                ///< To test on.
  std::vector<std::string> classes;  ///< The name of each, sorted; by value if all are numbers.
  std::vector<std::string> notes;    ///< How the data was read, for the user.
  bool has_test_file = false;        ///< Whether `test` comes from a file of its own.
  /// About lines that are left out, and classes that may be mistakes.
  std::vector<std::string> warnings = {};
  /// Empty unless there are files for both this and `test`, or for `TextSplitOptions::needs_validation`.
  LabelledTexts validation = {};
  /// The name of the texts' column.
  std::string text_column = {};
  /// That of the classes' column.
  std::string label_column = {};
  /// For regression, how the target was standardised.
  std::optional<data::ColumnEncoding> target = {};

  /// Numbers the classes as a trained model does, by its `names` or, if the labels are 0 to n - 1, by those. Returns
  /// false, and changes nothing, if the model lacks a class.
  bool adopt_classes(const std::vector<std::string>& names);
};

/// Reads a table, or a folder with train.csv, and val.csv or test.csv, as `data::open_table_splits` does. A column
/// `text_pair` has second texts. Where there is no other file with classes, a tenth is held out for testing.
TextSplits open_text_splits(const std::string& source, const TextSplitOptions& options = {});

}  // namespace kiln::text

namespace kiln::detail {
/// A model cannot read nothing, so a text without tokens reads as a line break.
kiln::text::Encoding at_least_one_token(const kiln::text::Tokenizer& tokenizer, const kiln::text::TextPair& texts,
                                        std::int64_t max_length);
/// Warns that `cut` of that many `texts` lost tokens, if any did.
void warn_of_cut_texts(const std::function<void(const std::string&)>& on_warning, std::int64_t cut, std::int64_t texts,
                       std::int64_t max_length);
}  // namespace kiln::detail
