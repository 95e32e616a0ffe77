#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

/// Splits text into records and fields, as RFC 4180 has it. Rows with nothing in them are passed over.
/// A space as the delimiter stands for any run of spaces and tabs.
class CsvRecords {
 public:
  /// Spaces around a number mean nothing, but in prose they are content. So `keep` also takes a lone `""` as a record,
  /// and throws where text follows a closing quote, since those quotes would be lost.
  enum class Spaces : std::uint8_t { trim, keep };

  CsvRecords(std::string_view text, char delimiter, Spaces spaces = Spaces::trim)
      : rest_(text), delimiter_(delimiter), trims_(spaces == Spaces::trim) {}

  /// False at the end.
  bool next();
  /// Without their quotes.
  const std::vector<std::string>& fields() const { return fields_; }
  std::int64_t line() const { return line_; }

 private:
  void read_record();
  void read_quoted(std::string& field);

  std::string_view rest_;
  char delimiter_;
  bool trims_;
  std::vector<std::string> fields_;
  std::int64_t line_ = 0;
  std::int64_t next_line_ = 1;
};

/// The fields up to the last that is not empty. Spreadsheets add empty columns.
std::size_t filled_width(const std::vector<std::string>& fields);

/// `field` without the spaces, tabs and no-break spaces around it.
std::string_view trimmed_field(std::string_view field);

}  // namespace kiln::detail
