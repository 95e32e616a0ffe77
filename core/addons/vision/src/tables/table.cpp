#include "table.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "csv_text.hpp"
#include "kiln/io/file.hpp"
#include "rules.hpp"

namespace kiln::detail::tables {
namespace {

using WordIndex = std::unordered_map<std::string, std::int32_t>;

void add_cell(Column& column, WordIndex& known, const std::string& cell, std::int64_t line) {
  const bool must_wait = column.point_line == 0 && may_split_thousands(cell);
  const double number = must_wait ? NAN : parse_number(cell).value_or(NAN);
  column.numbers.push_back(number);
  if (!std::isnan(number)) {
    if (column.point_line == 0 && cell.find('.') != std::string::npos) column.point_line = line;
    return;
  }
  const auto [word, is_new] = known.try_emplace(cell, static_cast<std::int32_t>(column.words.size()));
  if (is_new) column.words.push_back(cell);
  column.word_of.resize(column.numbers.size());
  column.word_of.back() = word->second;
}

std::vector<Column> named_columns(const Fields& headings) {
  std::vector<Column> columns(headings.size());
  std::set<std::string> taken;
  for (std::int64_t position = 0; Column& column : columns) {
    column.position = position++;
    column.heading = headings[column.position];
    column.name = column.heading.empty() ? text("column {}", position) : column.heading;
    while (!taken.insert(column.name).second) column.name += text(" (column {})", position);
  }
  return columns;
}

void read_rows(Table& table, std::string_view content, const Layout& layout, const OpenOptions& options) {
  CsvRecords records(content, layout.delimiter);
  for (std::size_t i = 0; i < layout.title_rows + (layout.has_header ? 1 : 0); ++i) records.next();
  const Fields header = layout.has_header ? records.fields() : Fields();
  for (std::size_t i = 0; i < layout.unit_rows; ++i) records.next();
  const std::size_t width = table.columns.size();
  std::vector<WordIndex> known(width);
  // A line of text is a footnote if no row follows it.
  std::int64_t footnote = 0;
  while (records.next()) {
    const Fields& fields = records.fields();
    if (fields == header) continue;  // files that were joined repeat it
    if (!table.lines.empty() && is_footnote(fields, width)) {
      if (footnote == 0) footnote = records.line();
      continue;
    }
    require(footnote == 0, "line {} has too few fields for the {} columns of the table", footnote, width);
    require(fields.size() >= width && filled_width(fields) <= width,
            "line {} has {} fields, but the table has {} columns", records.line(), filled_width(fields), width);
    for (std::size_t i = 0; i < width; ++i) add_cell(table.columns[i], known[i], fields[i], records.line());
    table.lines.push_back(records.line());
  }
  require(!table.lines.empty(), "it has no rows of data");
  if (footnote > 0) vision::warn(options, text("{}: from line {} on, it is taken as a footnote", table.file, footnote));
}

}  // namespace

std::string folded(const std::string& name) {
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> result(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  return result ? reinterpret_cast<const char*>(result.get()) : name;
}

const Column* Table::find(const std::string& name) const {
  auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end())
    found = std::ranges::find(columns, folded(name), [](const Column& c) { return folded(c.name); });
  return found == columns.end() ? nullptr : &*found;
}

Table read_table(const std::string& file, const OpenOptions& options) {
  std::string content = io::read_file(file);
  return in_context(file, [&] {
    content = as_utf8(content);
    const Layout layout = guess_layout(content, options);
    if (!layout.doubt.empty()) vision::warn(options, text("{}: {}", file, layout.doubt));
    Table table{.file = file, .has_header = layout.has_header, .columns = named_columns(layout.headings), .lines = {}};
    read_rows(table, content, layout, options);
    const std::int64_t least_width = options.preprocessing.table ? options.preprocessing.table->columns : 1;
    while (std::ssize(table.columns) > least_width && table.columns.back().heading.empty() &&
           is_empty(table.columns.back()))
      table.columns.pop_back();
    while (const std::optional<std::string> word = total_in_last_row(table)) {
      vision::warn(options, text("{}: line {} says '{}', so it is left out", file, table.lines.back(), *word));
      table.lines.pop_back();
      for (Column& column : table.columns) column.numbers.pop_back();
    }
    read_formatted_numbers(table, layout.delimiter, options);
    return table;
  });
}

}  // namespace kiln::detail::tables
