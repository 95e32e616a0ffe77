#pragma once

#include "kiln/io/file.hpp"

namespace kiln::detail {

/// Reads text in blocks, as UTF-8 without a byte-order mark and with `\n` for every line end. The source is UTF-8, or
/// UTF-16 with its mark. Errors name the line.
class CleanTextReader {
 public:
  explicit CleanTextReader(const io::ByteSource& source);

  bool is_done() const { return offset_ == source_.size(); }
  /// The share of the source that has been read.
  double progress() const { return static_cast<double>(offset_) / static_cast<double>(source_.size()); }
  /// The next whole characters, about a megabyte of them.
  std::string next();

 private:
  std::string next_as_utf8();

  const io::ByteSource& source_;
  std::uint64_t offset_ = 0;
  std::string utf16_mark_;
  std::int64_t line_ = 1;
  bool follows_return_ = false;
};

/// A whole file, as that reader gives it. Errors name the file.
std::string read_clean_text(const std::string& path);

}  // namespace kiln::detail
