#include "kiln/base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <locale>

namespace kiln::detail {
namespace {

/// C0 and C1 controls, line and paragraph separators, and Unicode's Bidi_Control.
bool steers_a_terminal(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c < 0xA0) || c == 0x061C || c == 0x200E || c == 0x200F ||
         (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

/// Copies `text`, replacing each character for which `spell(character)` returns a replacement.
template <class Spell>
std::string respelled(std::string_view text, const Spell& spell) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) return std::string(text);
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const std::u8string bytes(text.begin(), text.end());
  std::string result;
  for (const char8_t *next = bytes.data(), *end = next + bytes.size(); next < end;) {
    const char8_t* first = next;
    std::mbstate_t state{};
    char32_t character = 0;
    char32_t* decoded = nullptr;
    utf8.in(state, first, end, next, &character, &character + 1, decoded);
    if (decoded == &character || (character >= 0xD800 && character <= 0xDFFF)) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned>(*first));
      next = first + 1;
    } else if (const std::string spelled = spell(character); !spelled.empty()) {
      result += spelled;
    } else {
      result.append(first, next);
    }
  }
  return result;
}

std::string unicode_escape(char32_t c) { return fmt::format("\\u{:04x}", static_cast<unsigned>(c)); }

std::string terminal_escape(char32_t c) {
  if (!steers_a_terminal(c)) return "";
  return c < 0x80 ? fmt::format("\\x{:02x}", static_cast<unsigned>(c)) : unicode_escape(c);
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  return respelled(bytes, [](char32_t) { return std::string(); });
}

std::string printable(std::string_view text) { return respelled(text, terminal_escape); }

std::string printable_lines(std::string_view text) {
  return respelled(text, [](char32_t c) { return c == '\n' || c == '\t' ? "" : terminal_escape(c); });
}

std::string printable_json(std::string_view json) {
  return respelled(json, [](char32_t c) { return steers_a_terminal(c) ? unicode_escape(c) : ""; });
}

void warn(const std::function<void(const std::string&)>& on_warning, const std::string& message) {
  if (on_warning)
    on_warning(message);
  else
    std::fputs(("kiln: " + printable(message) + '\n').c_str(), stderr);
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

}  // namespace kiln::detail
