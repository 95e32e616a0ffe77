#include "clean_text.hpp"

#include <algorithm>
#include <utility>

#include "kiln/base/error.hpp"
#include "kiln/base/machine.hpp"
#include "kiln/io/utf16.hpp"
#include "unicode.hpp"

namespace kiln::detail {

CleanTextReader::CleanTextReader(const io::ByteSource& source) : source_(source) {
  const std::string start = source.read_text(0, std::min<std::uint64_t>(3, source.size()));
  if (start.starts_with("\xFE\xFF") || start.starts_with("\xFF\xFE")) utf16_mark_ = start.substr(0, 2);
  offset_ = start == "\xEF\xBB\xBF" ? 3 : utf16_mark_.size();
}

std::string CleanTextReader::next_as_utf8() {
  constexpr std::uint64_t block = 1 << 20;
  std::string bytes = source_.read_text(offset_, std::min(block, source_.size() - offset_));
  const bool has_more = offset_ + bytes.size() < source_.size();
  // The last character may go on in the next block, so it is left for that.
  if (has_more && utf16_mark_.empty()) {
    std::size_t last = bytes.size() - 1;
    while (bytes.size() - last < 4 && tokenizer::is_continuation_byte(bytes[last])) --last;
    bytes.resize(last);
  } else if (has_more) {
    const auto high_byte = static_cast<unsigned char>(bytes[bytes.size() - (utf16_mark_[0] == '\xFE' ? 2 : 1)]);
    if ((high_byte & 0xFCU) == 0xD8) bytes.resize(bytes.size() - 2);
  }
  offset_ += bytes.size();
  return utf16_mark_.empty() ? bytes : *utf16_as_utf8(utf16_mark_ + bytes);
}

std::string CleanTextReader::next() {
  std::string content = next_as_utf8();
  std::size_t kept = 0;
  for (const char byte : content) {
    if (std::exchange(follows_return_, byte == '\r') && byte == '\n') continue;
    content[kept++] = byte == '\r' ? '\n' : byte;
  }
  content.resize(kept);
  // UTF-16 without its mark can be valid UTF-8, but it is full of zero bytes.
  const std::size_t bad =
      std::min(tokenizer::find_invalid_utf8(content).value_or(std::string::npos), content.find('\0'));
  line_ += std::ranges::count(std::string_view(content).substr(0, bad), '\n');
  if (bad != std::string::npos) {
    fail("line {} is not valid UTF-8 text (it has the byte 0x{:02X}); save the file as UTF-8", line_,
         static_cast<unsigned char>(content[bad]));
  }
  return content;
}

std::string read_clean_text(const std::string& path) {
  return in_context(path, [&] {
    const io::InputFile file(path);
    require(file.size() <= memory_limit() / 2, "{} bytes do not fit in memory", file.size());
    std::string content;
    for (CleanTextReader reader(file); !reader.is_done();) content += reader.next();
    return content;
  });
}

}  // namespace kiln::detail
