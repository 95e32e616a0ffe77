#include "cli/console.hpp"

#include <array>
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

void stream(std::string_view text) { print(detail::printable_lines(text)); }

void warn(std::string_view line) {
  std::fputs(detail::text("kiln: warning: {}\n", detail::printable(line)).c_str(), stderr);
}

std::string with_flag_names(std::string message) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 12> flags{
      {{"`label_column`", "--label-column"},
       {"`text_column`", "--text-column"},
       {"`ignored_columns`", "--ignore-column"},
       {"`kept_columns`", "--keep-column"},
       {"`decimal_mark`", "--decimal-mark"},
       {"`date_order`", "--date-order"},
       {"`open_text_splits`", "--init ENCODER"},
       {"`task`", "--task"},
       {"`header`", "--header"},
       {"`size`", "--size"},
       {"`max_tokens`", "--max-tokens"},
       {"`resume`", "--resume"}}};
  for (const auto& [option, flag] : flags) {
    for (std::size_t at = 0; (at = message.find(option, at)) != std::string::npos;)
      message.replace(at, option.size(), flag);
  }
  return message;
}

}  // namespace kiln::cli
