#include "kiln/io/text_file.hpp"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <utility>

#include "kiln/base/error.hpp"
#include "kiln/base/machine.hpp"

namespace kiln::io {
namespace {

/// ICU tells Unicode by a byte-order mark, or UTF-8 by its structure. Its other matches rest on the language, which a
/// table has too little of: two files with the same categories would be read differently.
const char* encoding_of(const std::string& sample) {
  UErrorCode status = U_ZERO_ERROR;
  const auto size = static_cast<std::int32_t>(sample.size());
  if (const char* marked = ucnv_detectUnicodeSignature(sample.data(), std::min(size, 4), nullptr, &status))
    return marked;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), sample.data(), size, &status);
  std::int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  const auto is_utf8 = [&](const UCharsetMatch* match) {
    return std::string_view(ucsdet_getName(match, &status)) == "UTF-8";
  };
  return std::any_of(matches, matches + count, is_utf8) ? "UTF-8" : "windows-1252";
}

}  // namespace

class TextReader::Converter {
 public:
  explicit Converter(const char* encoding) : name(encoding), converter_(ucnv_open(encoding, &status_)) {
    ucnv_setToUCallBack(converter_.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status_);
  }

  /// It stops at bytes that are not valid.
  std::string to_utf8(std::string_view bytes, bool is_last) {
    std::u16string units(bytes.size() + 2, u'\0');
    char16_t* end = units.data();
    const char* next = bytes.data();
    ucnv_toUnicode(converter_.getAlias(), &end, end + units.size(), &next, next + bytes.size(), nullptr,
                   static_cast<UBool>(is_last), &status_);
    std::string text;
    return icu::UnicodeString(units.data(), static_cast<std::int32_t>(end - units.data())).toUTF8String(text);
  }
  bool has_failed() const { return U_FAILURE(status_) != 0; }

  std::string name;

 private:
  UErrorCode status_ = U_ZERO_ERROR;
  icu::LocalUConverterPointer converter_;
};

std::string TextReader::next() {
  constexpr std::uint64_t block = 1 << 20;
  const bool is_first = offset_ == 0;
  std::string bytes = source_.read_text(offset_, std::min(block, source_.size() - offset_));
  offset_ += bytes.size();
  // ASCII says nothing about the encoding, so the first block with anything else decides.
  const auto is_ascii = [](unsigned char byte) { return byte > 0 && byte < 0x80; };
  if (!converter_ && !std::ranges::all_of(bytes, is_ascii))
    converter_ = std::make_shared<Converter>(encoding_of(is_done() ? bytes + '\n' : bytes));
  if (converter_) bytes = converter_->to_utf8(bytes, is_done());
  if (is_first && bytes.starts_with("\uFEFF")) bytes.erase(0, 3);

  std::string text;
  text.reserve(bytes.size());
  for (const char byte : bytes) {
    if (byte == '\0') detail::fail("it is not a text file: line {} holds a zero byte", line_);
    // Returns before a line feed belong to it. Python's csv module writes two on Windows.
    if (byte == '\r') {
      ++returns_;
      continue;
    }
    const std::size_t line_ends = byte == '\n' ? 1 : returns_;
    returns_ = 0;
    if (line_ends > 0) text.append(line_ends, '\n');
    if (byte != '\n') text += byte;
    line_ += static_cast<std::int64_t>(line_ends);
  }
  if (converter_)
    detail::require(!converter_->has_failed(), "line {} is not valid {}; save the file anew", line_, converter_->name);
  if (is_done()) text.append(std::exchange(returns_, 0), '\n');
  return text;
}

std::string TextReader::rest() {
  detail::require(source_.size() <= memory_limit() / 2, "{} bytes do not fit in memory", source_.size());
  std::string text;
  while (!is_done()) text += next();
  return text;
}

std::string read_text(const std::string& path) {
  return detail::in_context(path, [&] {
    const InputFile file(path);
    return TextReader(file).rest();
  });
}

std::vector<std::string> read_lines(const std::string& path) {
  const std::string text = read_text(path);
  std::vector<std::string> lines;
  for (std::string_view rest(text.data(), text.find_last_not_of('\n') + 1); !rest.empty();) {
    lines.emplace_back(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(lines.back().size() + 1, rest.size()));
  }
  return lines;
}

}  // namespace kiln::io
