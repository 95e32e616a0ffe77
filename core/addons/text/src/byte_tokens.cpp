#include "byte_tokens.hpp"

#include <array>
#include <charconv>

#include "kiln/base/error.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

/// Visible Latin-1 characters stand for themselves, and the other 68 bytes take the characters from U+0100 on.
struct ByteAlphabet {
  std::array<char32_t, 256> characters{};
  std::array<std::optional<char>, 256 + 68> bytes{};

  constexpr ByteAlphabet() {
    char32_t spare = 256;
    for (char32_t byte = 0; byte < 256; ++byte) {
      const bool is_visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      characters[byte] = is_visible ? byte : spare++;
      bytes[characters[byte]] = std::optional(static_cast<char>(byte));
    }
  }
};

constexpr ByteAlphabet byte_alphabet;

}  // namespace

std::string to_byte_level(std::string_view bytes) {
  std::string result;
  for (const char byte : bytes) append_character(result, byte_alphabet.characters[static_cast<unsigned char>(byte)]);
  return result;
}

std::optional<std::string> from_byte_level(std::string_view token) {
  std::string result;
  for (std::size_t offset = 0; offset < token.size();) {
    const char32_t c = next_character(token, offset);
    if (c >= byte_alphabet.bytes.size() || !byte_alphabet.bytes[c]) return std::nullopt;
    result += *byte_alphabet.bytes[c];
  }
  return result;
}

std::string to_fallback_token(char byte) { return text("<0x{:02X}>", static_cast<unsigned char>(byte)); }

std::optional<char> from_fallback_token(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace kiln::detail::tokenizer
