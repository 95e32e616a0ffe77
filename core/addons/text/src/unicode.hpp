#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// Unless they say otherwise, these functions expect valid UTF-8.
namespace kiln::detail::tokenizer {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

/// The offset of the first byte that is not part of a valid character. It takes any bytes.
std::optional<std::size_t> find_invalid_utf8(std::string_view bytes);

/// Removes `bytes` and returns them with U+FFFD for each invalid sequence. Unless `is_last`, an unfinished character at
/// the end stays behind.
std::string take_lossy_utf8(std::string& bytes, bool is_last);

inline bool is_continuation_byte(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

/// The character that starts at `offset`, which is moved past it.
char32_t next_character(std::string_view text, std::size_t& offset);
/// The character that ends at `offset`, which is moved to its start.
char32_t previous_character(std::string_view text, std::size_t& offset);
void append_character(std::string& text, char32_t character);
std::size_t count_characters(std::string_view text);
/// The end of the cluster of characters that starts at `offset` and is displayed as one.
std::size_t grapheme_end(std::string_view text, std::size_t offset);

bool is_whitespace(char32_t c);
/// Control, format and private-use characters, but not unassigned ones.
bool is_control(char32_t c);
bool is_mark(char32_t c);
bool is_nonspacing_mark(char32_t c);
bool is_number(char32_t c);
/// Unicode's punctuation, and ASCII's symbols too.
bool is_punctuation(char32_t c);

std::string_view without_leading_whitespace(std::string_view text);
std::string_view without_trailing_whitespace(std::string_view text);

/// Maps each character by itself, so a final sigma gets no special form.
std::string lowercase(std::string_view text);

enum class NormalForm : std::uint8_t { nfc, nfd, nfkc, nfkd };
std::string normal_form(std::string_view text, NormalForm form);

}  // namespace kiln::detail::tokenizer
