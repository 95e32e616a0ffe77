#pragma once

#include "kiln/data/table_splits.hpp"

/// A table of numbers as they are, with a column of classes. Link `kiln::tables`.
namespace kiln::data {

/// A plain table as its file has it.
struct CsvTable {
  /// f32 [rows, features].
  TensorData features;
  /// The class of each row as it is written; empty if the table has no class column.
  std::vector<std::string> labels = {};
  /// The line of the file on which each row starts.
  std::vector<std::int64_t> lines = {};
  /// The features' headings; empty if there is no header.
  std::vector<std::string> headings = {};
  /// That of the class column, if there is one and a header.
  std::string class_heading = {};
};

/// The class is in the column headed "label" in any case, else in the first. If the table has exactly
/// `unlabelled_width` columns and none is headed "label", all of them are features.
CsvTable read_csv(const std::string& path, std::optional<std::int64_t> unlabelled_width = {});
/// The same for the bytes of such a file.
CsvTable parse_csv(std::string_view bytes, std::optional<std::int64_t> unlabelled_width = {});

}  // namespace kiln::data

namespace kiln::detail {
/// The encoding by which `read_csv` reads `table`. With `is_shaped`, any bytes count as pixels.
data::TableEncoding plain_encoding_of(const data::Table& table, std::optional<std::int64_t> unlabelled_width,
                                      bool is_shaped);
}  // namespace kiln::detail
