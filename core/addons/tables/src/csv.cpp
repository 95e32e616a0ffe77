#include "kiln/data/csv.hpp"

#include <algorithm>

#include "kinds.hpp"

kiln::data::TableEncoding kiln::detail::plain_encoding_of(const data::Table& table,
                                                          std::optional<std::int64_t> unlabelled_width,
                                                          bool is_shaped) {
  tables::Columns features;
  for (const data::Column& column : table.columns) features.push_back(&column);
  if (table.has_header && features[0]->heading.empty()) features.erase(features.begin());  // pandas's row numbers
  if (std::erase(features, table.find("label")) == 0 && !features.empty() && unlabelled_width != std::ssize(features))
    features.erase(features.begin());
  require(!features.empty(), "{}: it has no column of features", table.file);
  data::TableEncoding encoding = data::TableEncoding::of_plain_numbers(std::ssize(features));
  if (tables::hold_pixels(features, is_shaped)) encoding.scaling = data::Scaling::pixels;
  return encoding;
}

namespace kiln::data {
namespace {

CsvTable plain_numbers_of(Table table, std::optional<std::int64_t> unlabelled_width) {
  const TableOptions options{.encoding = detail::plain_encoding_of(table, unlabelled_width, /*is_shaped=*/false)};
  TableRows rows = TableRows::of(std::move(table), *options.encoding);
  std::erase_if(rows.rows, [&](std::int64_t row) {
    return std::ranges::all_of(rows.table->columns, [&](const Column& column) { return column.cell(row).empty(); });
  });
  CsvTable result{.features = rows.encode(options)};
  for (const std::int64_t row : rows.rows) result.lines.push_back(rows.table->lines[row]);
  if (rows.table->has_header) {
    for (const Column* feature : rows.features) result.headings.push_back(feature->heading);
  }
  if (rows.target == nullptr) return result;
  result.class_heading = rows.target->heading;
  for (const std::int64_t row : rows.rows) result.labels.emplace_back(detail::tables::trimmed(rows.target->cell(row)));
  return result;
}

}  // namespace

CsvTable read_csv(const std::string& path, std::optional<std::int64_t> unlabelled_width) {
  return plain_numbers_of(read_table(path), unlabelled_width);
}

CsvTable parse_csv(std::string_view bytes, std::optional<std::int64_t> unlabelled_width) {
  return plain_numbers_of(parse_table(bytes, "the table"), unlabelled_width);
}

}  // namespace kiln::data
