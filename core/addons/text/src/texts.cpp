#include "kiln/text/texts.hpp"

#include <strings.h>

#include <filesystem>

#include "json_lines.hpp"
#include "kiln/base/settings.hpp"
#include "kiln/base/text.hpp"
#include "kiln/data/table.hpp"
#include "kiln/io/text_file.hpp"

namespace kiln::text {
namespace {

/// The fields or columns that have the two texts of a pair.
struct PairColumns {
  std::string first;
  std::string second;
  bool needs_second;
};

TextPair texts_in_record(const Json& record, const PairColumns& fields) {
  const bool has_second = fields.needs_second || detail::find_setting(record, fields.second) != nullptr;
  return {detail::text_in_record(record, fields.first),
          has_second && fields.first != fields.second ? detail::text_in_record(record, fields.second) : ""};
}

std::vector<TextPair> json_lines_texts(const std::string& path, const PairColumns& fields) {
  std::vector<TextPair> texts;
  detail::for_each_record(path,
                          [&](const Json& record, std::int64_t) { texts.push_back(texts_in_record(record, fields)); });
  return texts;
}

std::vector<TextPair> table_texts(const std::string& path, const PairColumns& columns, std::optional<bool> header) {
  const data::Table table = data::read_table(path, {.header = header, .wanted_headings = {columns.first}});
  const data::Column& first = table.at(columns.first);
  const data::Column* second = columns.needs_second ? &table.at(columns.second) : table.find(columns.second);
  std::vector<TextPair> texts;
  for (std::int64_t row = 0; row < first.rows(); ++row) {
    texts.push_back({std::string(first.cell(row))});
    if (second != nullptr && second != &first) texts.back().text_pair = second->cell(row);
  }
  return texts;
}

std::vector<TextPair> read_pairs(const std::string& path, const PairColumns& columns, std::optional<bool> header) {
  const std::string suffix = std::filesystem::path(path).extension();
  if (has_json_lines_suffix(path)) return json_lines_texts(path, columns);
  detail::require(data::has_table_suffix(path),
                  "{}: the name of a file of texts must end in .txt, .jsonl, .csv or .tsv", path);
  if (header || columns.needs_second || strcasecmp(suffix.c_str(), ".txt") != 0)
    return table_texts(path, columns, header);
  std::vector<TextPair> texts;
  for (std::string& line : io::read_lines(path)) texts.push_back({std::move(line)});
  return texts;
}

}  // namespace

bool has_json_lines_suffix(const std::string& path) {
  const std::string name = detail::lower_case(path);
  return name.ends_with(".jsonl") || name.ends_with(".ndjson");
}

std::vector<TextPair> read_text_pairs(const std::string& path, const std::string& column, std::optional<bool> header) {
  return read_pairs(path, {column, "text_pair", /*needs_second=*/false}, header);
}

std::vector<TextPair> read_questions(const std::string& path, std::optional<bool> header) {
  return read_pairs(path, {"question", "context", /*needs_second=*/true}, header);
}

std::vector<std::string> read_texts(const std::string& path, const std::string& column, std::optional<bool> header) {
  std::vector<std::string> texts;
  for (TextPair& each : read_text_pairs(path, column, header)) texts.push_back(std::move(each.text));
  return texts;
}

}  // namespace kiln::text
