#include "kiln/text/texts.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "base/settings.hpp"
#include "clean_text.hpp"
#include "kiln/base/error.hpp"
#include "kiln/io/csv_records.hpp"
#include "unicode.hpp"

namespace kiln::text {
namespace {

using detail::CsvRecords;
using detail::tokenizer::lowercase;

std::string extension_of(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  return detail::tokenizer::find_invalid_utf8(extension) ? extension : lowercase(extension);
}

std::vector<std::string> lines_of(std::string_view content) {
  while (content.ends_with('\n')) content.remove_suffix(1);
  std::vector<std::string> lines;
  while (!content.empty()) {
    lines.emplace_back(content.substr(0, content.find('\n')));
    content.remove_prefix(std::min(lines.back().size() + 1, content.size()));
  }
  return lines;
}

std::string quoted_names(const std::vector<std::string>& names) {
  return names.empty() ? "none" : detail::text("{:.400}", fmt::format("'{}'", fmt::join(names, "', '")));
}

constexpr std::string_view pair_column = "text_pair";

std::vector<TextPair> json_lines_texts(std::string_view content, const std::string& field, bool reads_pairs) {
  std::vector<TextPair> texts;
  std::int64_t number = 0;
  for (const std::string& line : lines_of(content)) {
    ++number;
    if (detail::trimmed_field(line).empty()) continue;
    detail::in_context(detail::text("line {}", number), [&] {
      const Json record = Json::parse(line);
      const Json* value = record.find(field);
      if (value == nullptr) detail::fail("there is no field '{}'; it has {}", field, quoted_names(record.keys()));
      texts.push_back({detail::in_context(field, [&] { return value->string(); })});
      if (reads_pairs && field != pair_column)
        texts.back().text_pair = detail::setting_or<std::string>(record, pair_column, "");
    });
  }
  return texts;
}

/// The delimiter that splits the header into the most fields. The rows would mislead, since prose is full of commas.
char header_delimiter(std::string_view content, char usual) {
  char best = usual;
  std::size_t best_width = 1;
  for (const char delimiter : {usual, '\t', ';', ','}) {
    try {
      CsvRecords records(content, delimiter);
      if (!records.next() || records.fields().size() <= best_width) continue;
      best = delimiter;
      best_width = records.fields().size();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reading the table reports the open quote, with its line
    }
  }
  return best;
}

TextTable parse_text_table(std::string_view content, bool is_tsv) {
  // Excel reads and writes a first line such as "sep=;".
  const bool names_delimiter = content.starts_with("sep=") && content.find('\n') == 5;
  const char delimiter = names_delimiter ? content[4] : header_delimiter(content, is_tsv ? '\t' : ',');
  CsvRecords records(content.substr(names_delimiter ? 5 : 0), delimiter, CsvRecords::Spaces::keep);
  detail::require(records.next(), "it is empty, but needs a header row");
  TextTable table;
  for (const std::string& field : records.fields()) table.headings.emplace_back(detail::trimmed_field(field));
  const std::size_t width = detail::filled_width(table.headings);
  table.headings.resize(width);
  while (records.next()) {
    const std::vector<std::string>& fields = records.fields();
    if (fields.size() == 1 && width > 1 && detail::trimmed_field(fields[0]).empty()) continue;
    if (fields.size() < width || detail::filled_width(fields) > width) {
      detail::fail(
          "line {} has {} fields, but the header has {} ({}); a text that holds the delimiter or a line break needs "
          "quotes around it",
          records.line(), fields.size(), width, quoted_names(table.headings));
    }
    table.rows.emplace_back(fields).resize(width);
  }
  return table;
}

std::vector<TextPair> table_texts(TextTable table, const std::string& column, bool reads_pairs) {
  const std::size_t first = table.column_index(column);
  const std::optional<std::size_t> second = reads_pairs ? table.find_pair_column(first) : std::nullopt;
  std::vector<TextPair> texts;
  texts.reserve(table.rows.size());
  for (std::vector<std::string>& row : table.rows)
    texts.push_back({std::move(row[first]), second ? std::move(row[*second]) : ""});
  return texts;
}

std::vector<TextPair> texts_of_file(const std::string& path, const std::string& column, bool reads_pairs) {
  const std::string extension = extension_of(path);
  const bool is_table = extension == ".csv" || extension == ".tsv";
  detail::require(is_table || extension == ".txt" || extension == ".jsonl",
                  "{}: the name of a file of texts must end in .txt, .jsonl, .csv or .tsv", path);
  const std::string content = detail::read_clean_text(path);
  return detail::in_context(path, [&] {
    if (is_table) return table_texts(parse_text_table(content, extension == ".tsv"), column, reads_pairs);
    if (extension == ".jsonl") return json_lines_texts(content, column, reads_pairs);
    std::vector<TextPair> texts;
    for (std::string& line : lines_of(content)) texts.push_back({std::move(line)});
    return texts;
  });
}

}  // namespace

std::size_t TextTable::column_index(const std::string& column) const {
  const bool is_exact = std::ranges::count(headings, column) > 0 || detail::tokenizer::find_invalid_utf8(column);
  const auto matches = [&](const std::string& heading) {
    return is_exact ? heading == column : lowercase(heading) == lowercase(column);
  };
  const auto count = std::ranges::count_if(headings, matches);
  detail::require(count > 0, "there is no column '{}'; it has {}", column, quoted_names(headings));
  detail::require(count == 1, "{} columns are headed '{}'", count, column);
  return std::ranges::find_if(headings, matches) - headings.begin();
}

std::optional<std::size_t> TextTable::find_column(const std::string& column) const {
  if (std::ranges::find(headings, lowercase(column), lowercase) == headings.end()) return std::nullopt;
  return column_index(column);
}

std::optional<std::size_t> TextTable::find_pair_column(std::size_t text_column) const {
  const std::optional<std::size_t> found = find_column(std::string(pair_column));
  return found != text_column ? found : std::nullopt;
}

std::vector<std::string> read_texts(const std::string& path, const std::string& column) {
  std::vector<std::string> texts;
  for (TextPair& each : texts_of_file(path, column, /*reads_pairs=*/false)) texts.push_back(std::move(each.text));
  return texts;
}

std::vector<TextPair> read_text_pairs(const std::string& path, const std::string& column) {
  return texts_of_file(path, column, /*reads_pairs=*/true);
}

std::vector<std::string> read_lines(const std::string& path) { return lines_of(detail::read_clean_text(path)); }

TextTable read_text_table(const std::string& path) {
  const std::string content = detail::read_clean_text(path);
  return detail::in_context(path, [&] { return parse_text_table(content, extension_of(path) == ".tsv"); });
}

}  // namespace kiln::text
