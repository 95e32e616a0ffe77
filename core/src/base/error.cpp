#include "kiln/base/error.hpp"

#include <fmt/format.h>

namespace kiln::detail {

std::string vtext(fmt::string_view pattern, fmt::format_args arguments) { return fmt::vformat(pattern, arguments); }

void vfail(fmt::string_view pattern, fmt::format_args arguments) { throw Error(vtext(pattern, arguments)); }

fmt::appender TextFormatter::write(fmt::string_view text, fmt::format_context& context) const {
  return fmt::formatter<fmt::string_view>::format(text, context);
}

}  // namespace kiln::detail
