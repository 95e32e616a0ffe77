#pragma once

#include <optional>
#include <string>
#include <string_view>

/// The two ways in which vocabularies spell bytes.
namespace kiln::detail::tokenizer {

/// Byte-level BPE has a visible character for each byte, such as `Ġ` for the space.
std::string to_byte_level(std::string_view bytes);
/// The reverse, or nothing if `token` has some other character.
std::optional<std::string> from_byte_level(std::string_view token);

/// Byte fallback has tokens such as `<0x0A>`.
std::string to_fallback_token(char byte);
std::optional<char> from_fallback_token(std::string_view token);

}  // namespace kiln::detail::tokenizer
