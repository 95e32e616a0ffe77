#pragma once

#include "cells.hpp"

/// From text to records and fields.
namespace kiln::detail::tables {

struct Dialect {
  /// A space stands for any run of spaces and tabs, and a line end for a table of one column.
  char delimiter = ',';
  /// The offset of the first record, after a line such as Excel's "sep=;" or ARFF's "@data".
  std::size_t start = 0;
  /// Whether the delimiter splits the lines so evenly that they are no prose.
  bool is_evident = false;
};

Dialect find_dialect(std::string_view text, const Fields& wanted_headings = {});

struct Record {
  Fields fields = {};
  std::int64_t line = 0;
  bool precedes_empty_row = false;
};

/// Reads records as RFC 4180 has them. A quote that cannot be meant as one is part of its field.
class Records {
 public:
  Records(std::string_view text, const Dialect& dialect);

  /// False at the end.
  bool next();
  const Record& current() const { return record_; }

 private:
  bool is_delimiter(char byte) const { return byte == delimiter_ || (delimiter_ == ' ' && byte == '\t'); }
  bool ends_field(std::size_t at) const { return at >= text_.size() || text_[at] == '\n' || is_delimiter(text_[at]); }
  std::size_t fields_in_line(std::size_t at) const;
  bool read_quoted(std::string& field);

  std::string_view text_;
  char delimiter_;
  std::size_t at_;
  std::int64_t next_line_;
  std::size_t last_width_ = 0;
  Record record_;
};

/// The first records that are not empty, with trimmed fields. They end early at one that cannot be read.
std::vector<Record> first_records(std::string_view text, const Dialect& dialect);

/// The commonest value of `measure`, or the greatest of several.
std::size_t commonest(const std::vector<Record>& records, std::size_t (*measure)(const Fields&));
inline std::size_t field_count(const Fields& fields) { return fields.size(); }

}  // namespace kiln::detail::tables
