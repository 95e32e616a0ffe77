#include "json_lines.hpp"

#include <fmt/ranges.h>

#include "kiln/base/error.hpp"
#include "kiln/io/text_file.hpp"

namespace kiln::detail {

void for_each_record(const std::string& path, const std::function<void(const Json&, std::int64_t)>& take) {
  std::int64_t number = 0;
  for (const std::string& line : io::read_lines(path)) {
    ++number;
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    in_context(text("{}: line {}", path, number), [&] {
      const Json record = Json::parse(line);
      require(record.type() == Json::Type::object, "each line must be one JSON object");
      take(record, number);
    });
  }
}

std::string text_in_record(const Json& record, const std::string& field) {
  const Json* value = record.find(field);
  if (value == nullptr)
    fail("there is no field '{}'; it has '{:.400}'", field, fmt::format("{}", fmt::join(record.keys(), "', '")));
  return in_context(field, [&] { return value->string(); });
}

}  // namespace kiln::detail
