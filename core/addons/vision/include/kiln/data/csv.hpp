#pragma once

#include <optional>

#include "kiln/base/tensor_data.hpp"

/// Plain tables: all numbers, but for a column of classes. `open_splits` reads any other. Link `kiln::vision`.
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
  /// How the file was understood, for the user.
  std::string note = {};
};

/// The class is in the column headed "label" in any case, else in the first. If the table has exactly
/// `unlabelled_width` columns and none is headed "label", all of them are features.
///
/// Commas, semicolons and tabs, quotes, UTF-8 and UTF-16, any line end, title lines and empty rows are understood.
/// With semicolons or tabs, a decimal comma is too. Anything else is an error that names the line.
CsvTable read_csv(const std::string& path, std::optional<std::int64_t> unlabelled_width = {});
/// The same for the bytes of such a file.
CsvTable parse_csv(std::string_view bytes, std::optional<std::int64_t> unlabelled_width = {});

}  // namespace kiln::data

namespace kiln::detail {

/// `bytes` as UTF-8 without a byte-order mark. UTF-16 and Windows-1252 are converted.
std::string as_utf8(std::string_view bytes);

}  // namespace kiln::detail
