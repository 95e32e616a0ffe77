#pragma once

#include <memory>
#include <vector>

#include "kiln/io/file.hpp"

/// Text as people save it. Link `kiln::tables`.
namespace kiln::io {

/// Reads UTF-8, UTF-16 with its mark, or Windows-1252 in blocks, and gives UTF-8 without a byte-order mark and with
/// `\n` for every line end. Errors name the line.
class TextReader {
 public:
  /// `source` must outlive the reader.
  explicit TextReader(const ByteSource& source) : source_(source) {}

  /// Whether all has been read.
  bool is_done() const { return offset_ == source_.size(); }
  /// The share of the source that has been read.
  double progress() const { return static_cast<double>(offset_) / static_cast<double>(source_.size()); }
  /// The next whole characters, about a megabyte of them.
  std::string next();
  /// All that is left.
  std::string rest();

 private:
  class Converter;

  const ByteSource& source_;
  std::shared_ptr<Converter> converter_;
  std::uint64_t offset_ = 0;
  std::int64_t line_ = 1;
  std::size_t returns_ = 0;
};

/// A whole file, as a `TextReader` gives it. Errors name the file.
std::string read_text(const std::string& path);
/// Its lines, without any empty ones at its end.
std::vector<std::string> read_lines(const std::string& path);

}  // namespace kiln::io
