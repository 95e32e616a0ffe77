#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/data/csv.hpp"

namespace kiln::detail {

/// Splits text into records and fields, as RFC 4180 has it. Rows with nothing in them are passed over.
/// A space as the delimiter stands for any run of spaces and tabs.
class CsvRecords {
 public:
  CsvRecords(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  /// False at the end.
  bool next();
  /// Without quotes and surrounding spaces.
  const std::vector<std::string>& fields() const { return fields_; }
  std::int64_t line() const { return line_; }

 private:
  void read_record();
  void read_quoted(std::string& field);

  std::string_view rest_;
  char delimiter_;
  std::vector<std::string> fields_;
  std::int64_t line_ = 0;
  std::int64_t next_line_ = 1;
};

/// The fields up to the last that is not empty. Spreadsheets add empty columns.
std::size_t filled_width(const std::vector<std::string>& fields);

/// The number that all of `text` spells, with `decimal_mark` for the point.
std::optional<double> parse_number(std::string_view text, char decimal_mark = '.');

}  // namespace kiln::detail
