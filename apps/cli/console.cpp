#include "cli/console.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "kiln/base/error.hpp"
#include "kiln/base/text.hpp"

namespace kiln::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    detail::fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

void say(std::string_view line) { print(detail::printable(line) + '\n'); }

void warn(std::string_view line) {
  std::fputs(detail::text("kiln: warning: {}\n", detail::printable(line)).c_str(), stderr);
}

}  // namespace kiln::cli
