#include "kiln/data/table.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "dates.hpp"
#include "kiln/io/text_file.hpp"
#include "layout.hpp"
#include "numbers.hpp"

namespace kiln::detail::tables {
namespace {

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

/// Adds the rows of data to a table. Empty rows, footnotes and totals are rows only if data follows them.
class RowReader {
 public:
  RowReader(Table& table, const Layout& layout) : table_(table), layout_(layout) {}

  void take(const Record& record) {
    if (record.line <= layout_.last_line_above || repeats_header(record.fields)) return;
    const bool is_empty = filled_width(record.fields) == 0;
    const bool is_blank_line = is_empty && record.fields.size() < 2 && table_.columns.size() > 1;
    const bool may_be_total = is_total(record.fields);
    if (is_empty || (!table_.lines.empty() && (may_be_total || is_footnote(record.fields)))) {
      if (!is_blank_line) waiting_.push_back(record);
      is_below_gap_ = true;
      return;
    }
    for (const Record& earlier : std::exchange(waiting_, {})) add(earlier);
    add(record);
    is_below_gap_ = false;
  }

  void finish(const TableOptions& options) const {
    require(!table_.lines.empty(), "it has no rows of data");
    for (const Record& record : waiting_) {
      const auto first = std::ranges::find_if(record.fields, [](const std::string& cell) { return is_word(cell); });
      if (first == record.fields.end()) continue;
      warn(options.on_warning,
           text("{}: line {} says '{:.40}' below the table, so it is left out", table_.file, record.line, *first));
    }
  }

 private:
  static bool is_word(const std::string& cell) { return !trimmed(cell).empty() && !is_any_number(cell); }

  bool fits(const Fields& fields) const {
    return fields.size() >= layout_.least_width && filled_width(fields) <= table_.columns.size();
  }

  /// Files that were joined do that.
  bool repeats_header(const Fields& fields) const {
    return layout_.has_header && table_.columns.size() > 1 && std::ranges::equal(fields, layout_.headings, {}, trimmed);
  }

  bool last_row_has_a_number() const {
    return std::ranges::any_of(
        table_.columns, [](const Column& column) { return any_number(column.cell(column.rows() - 1)).has_value(); });
  }

  bool is_footnote(const Fields& fields) const {
    const bool is_lone_cell = is_below_gap_ && filled_width(fields) == 1 && layout_.least_width > 2;
    if ((fits(fields) && !is_lone_cell) || !is_word(fields[0])) return false;
    return is_below_gap_ || (std::ranges::none_of(fields, is_any_number) && last_row_has_a_number());
  }

  /// The word "Total" beside numbers, in a column that has not had it.
  bool is_total(const Fields& fields) {
    constexpr std::array words{"Total",       "TOTAL",       "total", "Total:", "Totals",
                               "Grand Total", "Grand total", "Sum",   "SUM"};
    const auto is_total_word = [&](const std::string& cell) {
      return cell.size() >= 3 && std::ranges::count(words, trimmed(cell)) > 0;
    };
    const auto found = std::ranges::find_if(fields, is_total_word);
    return found != fields.end() && seen_totals_.insert(*found).second && std::ranges::any_of(fields, is_any_number);
  }

  void add(const Record& record) {
    const Fields& fields = record.fields;
    if (!fits(fields) && filled_width(fields) > 0) {
      fail("line {} has {} fields, but the table has {} columns; a cell that holds the separator needs quotes",
           record.line, fields.size(),
           fields.size() < layout_.least_width ? layout_.least_width : table_.columns.size());
    }
    for (std::size_t i = 0; i < table_.columns.size(); ++i)
      table_.columns[i].push_back(i < fields.size() ? fields[i] : std::string_view());
    table_.lines.push_back(record.line);
  }

  Table& table_;
  const Layout& layout_;
  std::vector<Record> waiting_;
  bool is_below_gap_ = false;
  std::set<std::string> seen_totals_;
};

bool is_unused(const Column& column) {
  for (std::int64_t row = 0; row < column.rows(); ++row) {
    if (!trimmed(column.cell(row)).empty()) return false;
  }
  return column.heading.empty();
}

Table table_in(const io::ByteSource& source, const std::string& name, const TableOptions& options) {
  const std::string content = io::TextReader(source).rest();
  const Dialect dialect = find_dialect(content, options.wanted_headings);
  const std::vector<Record> sample = first_records(content, dialect);
  Records records(content, dialect);
  if (sample.empty()) {
    while (records.next()) continue;  // to report a quote that is never closed
    fail("it has no rows of data");
  }
  const Layout layout = find_layout(sample, options);
  if (!layout.warning.empty()) warn(options.on_warning, text("{}: {}", name, layout.warning));
  Table table{.file = name, .has_header = layout.has_header, .columns = named_columns(layout.headings)};
  RowReader rows(table, layout);
  while (records.next()) rows.take(records.current());
  rows.finish(options);
  // Without a header, an empty last column may be a feature that is missing in every row.
  const std::int64_t least_columns = options.encoding ? options.encoding->columns : 1;
  while (std::ssize(table.columns) > least_columns && is_unused(table.columns.back())) table.columns.pop_back();
  read_numbers(table, dialect.delimiter, options);
  read_dates(table, options);
  return table;
}

}  // namespace
}  // namespace kiln::detail::tables

namespace kiln::data {

namespace tables = detail::tables;

std::string_view Column::cell(std::int64_t row) const {
  const std::uint32_t first = row == 0 ? 0 : ends_[row - 1];
  return std::string_view(characters_).substr(first, ends_[row] - first);
}

std::string Column::category(std::int64_t row) const {
  // Adding 0 turns -0 into 0.
  return is_number(row) && unit.empty() ? detail::text("{}", numbers[row] + 0.0)
                                        : std::string(tables::trimmed(cell(row)));
}

void Column::push_back(std::string_view text) {
  characters_ += text;
  if (characters_.size() > UINT32_MAX) detail::fail("the column '{:.40}' has more than 4 GiB", name);
  ends_.push_back(static_cast<std::uint32_t>(characters_.size()));
}

const Column* Table::find(const std::string& name) const {
  const auto loosely = [](const std::string& heading) {
    std::string spelling = tables::folded(heading);
    std::ranges::replace(spelling, ' ', '_');
    return spelling;
  };
  auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end())
    found = std::ranges::find(columns, loosely(name), [&](const Column& each) { return loosely(each.name); });
  return found == columns.end() ? nullptr : &*found;
}

const Column& Table::at(const std::string& name_or_number) const {
  if (const Column* column = find(name_or_number)) return *column;
  tables::Columns all;
  for (const Column& column : columns) {
    if (std::to_string(column.position + 1) == name_or_number) return column;
    all.push_back(&column);
  }
  detail::fail("{}: it has no column '{:.40}', but {}", file, name_or_number, tables::listed(all));
}

Table read_table(const std::string& path, const TableOptions& options) {
  return detail::in_context(path, [&] { return tables::table_in(io::InputFile(path), path, options); });
}

Table parse_table(std::string_view bytes, const std::string& name, const TableOptions& options) {
  return detail::in_context(name, [&] { return tables::table_in(io::MemorySource(bytes), name, options); });
}

bool has_table_suffix(const std::string& path) {
  const std::string suffix = tables::folded(std::filesystem::path(path).extension().string());
  return std::ranges::count(names(".csv", ".tsv", ".tab", ".data", ".dat", ".txt"), suffix) > 0;
}

bool holds_table(const std::string& path) {
  return detail::in_context(path, [&] {
    const io::InputFile file(path);
    return tables::find_dialect(io::TextReader(file).next()).is_evident;
  });
}

}  // namespace kiln::data
