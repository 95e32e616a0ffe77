#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kiln::detail {

/// If `bytes` start with a UTF-16 byte-order mark, the text after it as UTF-8. Throws if that text is damaged.
std::optional<std::string> utf16_as_utf8(std::string_view bytes);

}  // namespace kiln::detail
