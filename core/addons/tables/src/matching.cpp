// Finds the columns of a trained model in another table.

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "kinds.hpp"

namespace kiln::data {
namespace {

using detail::tables::Columns;

/// All but the row numbers that pandas writes, unless the training file had those too.
Columns own_columns(const Table& table, const TableEncoding& encoding) {
  Columns columns;
  for (const Column& column : table.columns) columns.push_back(&column);
  const bool has_index = table.has_header && columns[0]->heading.empty();
  if (has_index && (!encoding.has_header || std::ssize(columns) > encoding.columns)) columns.erase(columns.begin());
  return columns;
}

void match_by_name(TableRows& rows, const TableEncoding& encoding) {
  const Table& table = *rows.table;
  std::map<std::string_view, const Column*> by_name;
  for (const Column& column : table.columns) by_name.emplace(column.name, &column);
  for (const ColumnEncoding& feature : encoding.features) {
    rows.features.push_back(by_name.contains(feature.name) ? by_name[feature.name] : table.find(feature.name));
    detail::require(rows.features.back() != nullptr, "{}: it has no column '{:.40}', which the training data has",
                    table.file, feature.name);
  }
  if (!encoding.target) return;
  rows.target = table.find(encoding.target->name);
  const Columns columns = own_columns(table, encoding);
  if (rows.target != nullptr || encoding.task != Task::classification || std::ssize(columns) != encoding.columns)
    return;
  // Classes may go by another heading in the same place, since their names are checked. Kaggle's test files have an id
  // there.
  const Column* in_place = columns.at(static_cast<std::size_t>(encoding.target->position));
  if (std::ranges::count(rows.features, in_place) == 0 && !detail::tables::holds_ids(table, *in_place, true))
    rows.target = in_place;
}

/// Without names, the table has the training file's columns, or those but the target, or just the features.
void match_by_position(TableRows& rows, const TableEncoding& encoding) {
  const Table& table = *rows.table;
  Columns columns = own_columns(table, encoding);
  const std::int64_t target = encoding.target ? encoding.target->position : encoding.columns;
  if (encoding.target && table.has_header) rows.target = table.find(encoding.target->name);
  if (rows.target == nullptr && encoding.target && std::ssize(columns) == encoding.columns)
    rows.target = columns.at(static_cast<std::size_t>(target));
  // "1.5,2.5," may as well be two features and a separator too many.
  detail::require(table.has_header || rows.target == nullptr || rows.target == columns.back() ||
                      !columns.back()->cell(0).empty() ||
                      detail::tables::kind_of(*columns.back()) != detail::tables::Kind::empty,
                  "{}: its last column is empty, so only a header could tell whether it has the target", table.file);
  std::erase(columns, rows.target);
  const bool has_all_others = std::ssize(columns) == encoding.columns - (encoding.target ? 1 : 0);
  detail::require(has_all_others || columns.size() == encoding.features.size(),
                  "{}: it has {} columns, but the training data has {}, of which {} are features; only headers in both "
                  "could match them",
                  table.file, table.columns.size(), encoding.columns, encoding.features.size());
  for (const ColumnEncoding& feature : encoding.features) {
    const std::int64_t position =
        has_all_others ? feature.position - (feature.position > target ? 1 : 0) : std::ssize(rows.features);
    rows.features.push_back(columns.at(static_cast<std::size_t>(position)));
  }
  if (rows.target != nullptr && table.has_header && detail::tables::holds_ids(table, *rows.target, false))
    rows.target = nullptr;
}

}  // namespace

TableEncoding TableEncoding::of_plain_numbers(std::int64_t count, const std::vector<std::string>& headings) {
  // Headings that repeat or are empty cannot be found by name.
  const std::set<std::string> distinct(headings.begin(), headings.end());
  const bool has_names = std::ssize(distinct) == count && !distinct.contains("");
  TableEncoding encoding{.features = {},
                         .target = ColumnEncoding{"label"},
                         .has_header = has_names,
                         .columns = count + 1,
                         .scaling = Scaling::none};
  for (std::int64_t i = 0; i < count; ++i)
    encoding.features.push_back({has_names ? headings.at(i) : detail::text("column {}", i + 2), i + 1});
  return encoding;
}

TableRows TableRows::of(Table table, const TableEncoding& encoding) {
  TableRows all{std::make_shared<const Table>(std::move(table))};
  all.rows.resize(all.table->lines.size());
  std::iota(all.rows.begin(), all.rows.end(), 0);
  if (encoding.features.empty()) return all;
  if (all.table->has_header && encoding.has_header)
    match_by_name(all, encoding);
  else
    match_by_position(all, encoding);
  return all;
}

}  // namespace kiln::data
