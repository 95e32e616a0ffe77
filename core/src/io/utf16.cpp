#include "kiln/io/utf16.hpp"

#include <locale>

#include "kiln/base/error.hpp"

namespace kiln::detail {

std::optional<std::string> utf16_as_utf8(std::string_view bytes) {
  const bool is_big_endian = bytes.starts_with("\xFE\xFF");
  if (!is_big_endian && !bytes.starts_with("\xFF\xFE")) return std::nullopt;
  std::u16string units;
  for (std::size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const unsigned first = static_cast<unsigned char>(bytes[i]);
    const unsigned second = static_cast<unsigned char>(bytes[i + 1]);
    units += static_cast<char16_t>(is_big_endian ? first << 8U | second : second << 8U | first);
  }
  const auto& converter = std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::u8string utf8(3 * units.size(), u8'\0');
  std::mbstate_t state{};
  const char16_t* const end = units.data() + units.size();
  const char16_t* read = units.data();
  char8_t* written = utf8.data();
  converter.out(state, units.data(), end, read, utf8.data(), utf8.data() + utf8.size(), written);
  require(read == end && bytes.size() % 2 == 0, "the UTF-16 text is damaged");
  return std::string(utf8.data(), written);
}

}  // namespace kiln::detail
