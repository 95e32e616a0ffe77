#include "csv_text.hpp"

#include <iconv.h>

#include <algorithm>
#include <charconv>

#include "kiln/base/error.hpp"
#include "kiln/io/utf16.hpp"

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

}  // namespace

std::string as_utf8(std::string_view bytes) {
  if (std::optional<std::string> text = utf16_as_utf8(bytes)) return std::move(*text);
  require(bytes.find('\0') == std::string_view::npos, "it is not a text file: it holds zero bytes");
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  if (std::ranges::all_of(bytes, [](char c) { return static_cast<unsigned char>(c) < 0x80; }))
    return std::string(bytes);
  for (const char* encoding : {"UTF-8", "WINDOWS-1252"}) {
    if (std::optional<std::string> text = recoded(bytes, encoding)) return std::move(*text);
  }
  fail("the text is not UTF-8, UTF-16 or Windows-1252");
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
