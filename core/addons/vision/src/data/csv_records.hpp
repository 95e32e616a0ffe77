#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

/// `bytes` as UTF-8 without a byte-order mark. UTF-16 and Windows-1252 are converted.
std::string as_utf8(std::string_view bytes);

/// Splits text into records and fields, as RFC 4180 has it. Rows with nothing in them are passed over.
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

/// The number that all of `text` spells, with `decimal_mark` for the point.
std::optional<double> parse_number(std::string_view text, char decimal_mark = '.');

}  // namespace kiln::detail
