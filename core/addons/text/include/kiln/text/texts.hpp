#pragma once

#include "kiln/text/tokenizer.hpp"

namespace kiln::text {

/// The texts in a file: each line of a `.txt`, the field `column` of a `.jsonl`, or that column of a `.csv` or `.tsv`.
/// Texts keep their spaces. An empty line of a `.txt` is an empty text, unless it is after the last text.
///
/// The file is UTF-8, or UTF-16 with a byte-order mark, and any line end reads as `\n`. Errors name the file and line.
std::vector<std::string> read_texts(const std::string& path, const std::string& column = "text");

/// The same, each with the second text that a field or column `text_pair` has for it.
std::vector<TextPair> read_text_pairs(const std::string& path, const std::string& column = "text");

/// The lines of a file with any suffix, as `read_texts` reads a `.txt`.
std::vector<std::string> read_lines(const std::string& path);

/// The fields of a CSV file.
struct TextTable {
  std::vector<std::string> headings;           ///< The first row, without the spaces around each field.
  std::vector<std::vector<std::string>> rows;  ///< The other rows that are not empty, with a field for each heading.

  /// The position of the heading `column`. An exact one wins over one that differs in case. Throws unless there is one.
  std::size_t column_index(const std::string& column) const;
  /// The same for a column that may be missing.
  std::optional<std::size_t> find_column(const std::string& column) const;
  /// The column `text_pair`, unless that is the `text_column` itself.
  std::optional<std::size_t> find_pair_column(std::size_t text_column) const;
};

/// Reads a CSV file as `read_texts` does. The header row decides between commas, semicolons and tabs.
TextTable read_text_table(const std::string& path);

}  // namespace kiln::text
