#include "unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "kiln/base/error.hpp"

namespace kiln::detail::tokenizer {
namespace {

utf8proc_category_t category_of(char32_t c) { return utf8proc_category(static_cast<utf8proc_int32_t>(c)); }

bool has_category(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = category_of(c);
  return category >= first && category <= last;
}

/// The length of the first character, or a negative number if it is invalid.
utf8proc_ssize_t read_character(std::string_view bytes, utf8proc_int32_t& character) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes.data()), std::ssize(bytes), &character);
}

bool can_start_character(std::string_view bytes) {
  // Every valid start can be completed by the smallest continuation bytes or by the largest.
  return std::ranges::any_of(std::array{'\x80', '\xBF'}, [&](char filler) {
    utf8proc_int32_t character = 0;
    return read_character(std::string(bytes).append(3, filler), character) > std::ssize(bytes);
  });
}

std::vector<utf8proc_int32_t> decomposed(std::string_view text, bool is_compatibility) {
  const auto options =
      static_cast<utf8proc_option_t>(is_compatibility ? UTF8PROC_DECOMPOSE + UTF8PROC_COMPAT : +UTF8PROC_DECOMPOSE);
  std::vector<utf8proc_int32_t> characters;
  std::array<utf8proc_int32_t, 32> parts{};  // the longest decomposition has 18
  for (std::size_t offset = 0; offset < text.size();) {
    const auto character = static_cast<utf8proc_int32_t>(next_character(text, offset));
    const auto count = utf8proc_decompose_char(character, parts.data(), std::ssize(parts), options, nullptr);
    require(count >= 0 && count <= std::ssize(parts), "U+{:04X} cannot be normalized", character);
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  // utf8proc's own ordering of a run of combining marks takes quadratic time.
  const auto combining_class = [](utf8proc_int32_t c) { return utf8proc_get_property(c)->combining_class; };
  for (auto first = characters.begin(); first != characters.end();) {
    const auto last = std::ranges::find(first + 1, characters.end(), 0, combining_class);
    if (last - first > 1) std::ranges::stable_sort(first, last, {}, combining_class);
    first = last;
  }
  return characters;
}

}  // namespace

std::optional<std::size_t> find_invalid_utf8(std::string_view bytes) {
  for (std::size_t offset = 0; offset < bytes.size();) {
    utf8proc_int32_t character = 0;
    const auto length = read_character(bytes.substr(offset), character);
    if (length < 0) return offset;
    offset += length;
  }
  return std::nullopt;
}

std::string take_lossy_utf8(std::string& bytes, bool is_last) {
  std::string result;
  std::string_view rest = bytes;
  while (true) {
    const std::size_t valid = find_invalid_utf8(rest).value_or(rest.size());
    result += rest.substr(0, valid);
    rest.remove_prefix(valid);
    std::size_t started = 0;
    while (started < rest.size() && can_start_character(rest.substr(0, started + 1))) ++started;
    if (rest.empty() || (started == rest.size() && !is_last)) break;
    result += replacement_character;
    rest.remove_prefix(std::max<std::size_t>(started, 1));
  }
  bytes.erase(0, bytes.size() - rest.size());
  return result;
}

char32_t next_character(std::string_view text, std::size_t& offset) {
  utf8proc_int32_t character = static_cast<unsigned char>(text[offset]);
  offset += character < 0x80 ? 1 : std::max<utf8proc_ssize_t>(read_character(text.substr(offset), character), 1);
  return static_cast<char32_t>(character);
}

char32_t previous_character(std::string_view text, std::size_t& offset) {
  --offset;
  while (is_continuation_byte(text[offset])) --offset;
  std::size_t start = offset;
  return next_character(text, start);
}

void append_character(std::string& text, char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

std::size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation_byte);
}

std::size_t grapheme_end(std::string_view text, std::size_t offset) {
  utf8proc_int32_t state = 0;
  auto last = static_cast<utf8proc_int32_t>(next_character(text, offset));
  for (std::size_t next = offset; next < text.size(); offset = next) {
    const auto character = static_cast<utf8proc_int32_t>(next_character(text, next));
    if (utf8proc_grapheme_break_stateful(std::exchange(last, character), character, &state)) break;
  }
  return offset;
}

bool is_whitespace(char32_t c) {
  return (c >= '\t' && c <= '\r') || c == 0x85 || has_category(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_control(char32_t c) { return has_category(c, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO); }
bool is_mark(char32_t c) { return has_category(c, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME); }
bool is_nonspacing_mark(char32_t c) { return category_of(c) == UTF8PROC_CATEGORY_MN; }
bool is_number(char32_t c) { return has_category(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO); }
bool is_punctuation(char32_t c) {
  return has_category(c, UTF8PROC_CATEGORY_PC, c < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

std::string_view without_leading_whitespace(std::string_view text) {
  std::size_t start = 0;
  for (std::size_t next = 0; next < text.size() && is_whitespace(next_character(text, next));) start = next;
  return text.substr(start);
}

std::string_view without_trailing_whitespace(std::string_view text) {
  std::size_t end = text.size();
  for (std::size_t next = end; next > 0 && is_whitespace(previous_character(text, next));) end = next;
  return text.substr(0, end);
}

std::string lowercase(std::string_view text) {
  std::string result;
  for (std::size_t offset = 0; offset < text.size();) {
    const char32_t c = next_character(text, offset);
    append_character(result, static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(c))));
    // The dotted capital I is the only letter whose lower case has two characters.
    if (c == 0x130) append_character(result, 0x307);
  }
  return result;
}

std::string normal_form(std::string_view text, NormalForm form) {
  if (std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80; })) return std::string(text);
  std::vector<utf8proc_int32_t> characters = decomposed(text, form == NormalForm::nfkc || form == NormalForm::nfkd);
  if (form == NormalForm::nfc || form == NormalForm::nfkc) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE + UTF8PROC_STABLE);
    characters.resize(utf8proc_normalize_utf32(characters.data(), std::ssize(characters), options));
  }
  std::string result;
  for (const utf8proc_int32_t c : characters) append_character(result, static_cast<char32_t>(c));
  return result;
}

}  // namespace kiln::detail::tokenizer
