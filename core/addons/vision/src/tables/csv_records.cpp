#include "csv_records.hpp"

#include <iconv.h>

#include <algorithm>
#include <charconv>

#include "kiln/base/error.hpp"

namespace kiln::detail {
namespace {

std::optional<std::string> recoded(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  require(reinterpret_cast<std::intptr_t>(converter) != -1, "this system cannot read {}; save the file as UTF-8",
          encoding);
  std::string text(3 * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return in_left == 0 ? std::optional(std::move(text)) : std::nullopt;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
  while (!text.empty() && (is_space(text.front()) || text.starts_with(no_break_space)))
    text.remove_prefix(is_space(text.front()) ? 1 : 2);
  while (!text.empty() && (is_space(text.back()) || text.ends_with(no_break_space)))
    text.remove_suffix(is_space(text.back()) ? 1 : 2);
  return text;
}

}  // namespace

std::string as_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    std::optional<std::string> text = recoded(bytes, "UTF-16");
    if (!text) fail("the UTF-16 text is damaged");
    return std::move(*text);
  }
  require(bytes.find('\0') == std::string_view::npos, "it is not a text file: it holds zero bytes");
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  if (std::ranges::all_of(bytes, [](char c) { return static_cast<unsigned char>(c) < 0x80; }))
    return std::string(bytes);
  for (const char* encoding : {"UTF-8", "WINDOWS-1252"}) {
    if (std::optional<std::string> text = recoded(bytes, encoding)) return std::move(*text);
  }
  fail("the text is not UTF-8, UTF-16 or Windows-1252");
}

bool CsvRecords::next() {
  while (!rest_.empty()) {
    read_record();
    if (std::ranges::any_of(fields_, [](const std::string& field) { return !field.empty(); })) return true;
  }
  return false;
}

void CsvRecords::read_record() {
  fields_.clear();
  line_ = next_line_;
  for (char end = delimiter_; end == delimiter_;) {
    std::string& field = fields_.emplace_back();
    while (rest_.starts_with(' ') || (delimiter_ == ' ' && rest_.starts_with('\t'))) rest_.remove_prefix(1);
    if (rest_.starts_with('"')) read_quoted(field);
    const auto length = static_cast<std::size_t>(
        std::ranges::find_if(
            rest_,
            [&](char c) { return c == delimiter_ || c == '\n' || c == '\r' || (c == '\t' && delimiter_ == ' '); }) -
        rest_.begin());
    field += trimmed(rest_.substr(0, length));
    end = length < rest_.size() ? rest_[length] : '\n';
    if (end == '\t') end = delimiter_;
    rest_.remove_prefix(std::min(length + 1, rest_.size()));
    if (end == '\r' && rest_.starts_with('\n')) rest_.remove_prefix(1);
  }
  if (delimiter_ == ' ' && fields_.back().empty()) fields_.pop_back();
  ++next_line_;
}

void CsvRecords::read_quoted(std::string& field) {
  while (true) {
    const std::size_t close = rest_.find('"', 1);
    require(close != std::string_view::npos, "line {}: a quote is never closed", line_);
    field += rest_.substr(1, close - 1);
    rest_.remove_prefix(close + 1);
    if (!rest_.starts_with('"')) break;
    field += '"';
  }
  next_line_ += std::ranges::count(field, '\n');
  field = std::string(trimmed(field));
}

std::size_t filled_width(const std::vector<std::string>& fields) {
  return static_cast<std::size_t>(
      std::find_if(fields.rbegin(), fields.rend(), [](const auto& f) { return !f.empty(); }).base() - fields.begin());
}

std::optional<double> parse_number(std::string_view text, char decimal_mark) {
  std::string respelled;
  constexpr std::string_view minus_sign = "\xE2\x88\x92";
  if (decimal_mark != '.' || text.starts_with(minus_sign)) {
    if (decimal_mark != '.' && text.find('.') != std::string_view::npos) return std::nullopt;
    respelled = text.starts_with(minus_sign) ? "-" + std::string(text.substr(minus_sign.size())) : std::string(text);
    std::ranges::replace(respelled, decimal_mark, '.');
    text = respelled;
  }
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace kiln::detail
