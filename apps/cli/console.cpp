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

void stream(std::string_view text) { print(detail::printable_lines(text)); }

void warn(std::string_view line) {
  std::fputs(detail::text("kiln: warning: {}\n", detail::printable(line)).c_str(), stderr);
}

Json test_scores(const train::Scores& scores) {
  Json all = Json::object();
  for (const auto& [name, score] : scores) all.add("test_" + name, score);
  return all;
}

void say_written(const std::string& path, const Shape& shape, bool as_json, const std::vector<std::string>& rows) {
  if (as_json) {
    Json line = Json::object({{"out", path}, {"shape", to_json(shape)}});
    if (!rows.empty()) line.add("rows", to_json(rows));
    return say(line.dump());
  }
  for (std::size_t i = 0; i < rows.size(); ++i) say(detail::text("row {}: {}", i, rows[i]));
  say(detail::text("wrote {}, which is {}", path, shape));
}

}  // namespace kiln::cli
