#include "targets.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "kinds.hpp"
#include "numbers.hpp"

namespace kiln::detail::tables {
namespace {

/// Finds a cell among named classes, also where one has 1 and the other 1.0.
class ClassNumbers {
 public:
  explicit ClassNumbers(const Fields& names) {
    for (std::size_t i = 0; i < names.size(); ++i) numbers_.emplace(names[i], i);
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (const std::optional<double> value = any_number(names[i])) numbers_.emplace(text("{}", *value), i);
    }
  }

  std::optional<std::int64_t> of(const Column& column, std::int64_t row) const {
    auto found = numbers_.find(trimmed(column.cell(row)));
    if (found == numbers_.end()) found = numbers_.find(column.category(row));
    return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::map<std::string, std::int64_t, std::less<>> numbers_;
};

struct ClassCount {
  std::int64_t rows = 0;
  std::int64_t first_row = 0;
};
using ClassCounts = std::map<std::string, ClassCount>;

/// Throws if the values are amounts, or numbers with a stray word among them.
void require_classes(const Table& table, const Column& column, const ClassCounts& counts) {
  require(std::ssize(counts) <= data::most_classes, "{}: '{:.40}' has {} classes, but the limit is {}", table.file,
          column.name, counts.size(), data::most_classes);
  std::int64_t numbers = 0;
  ClassCount words;
  for (const auto& [name, count] : counts) {
    if (column.is_number(count.first_row))
      numbers += count.rows;
    else
      words = {words.rows + count.rows, count.first_row};
  }
  if (numbers <= 9 * words.rows) return;
  constexpr std::int64_t few_classes = 10;
  require(std::ssize(counts) <= few_classes || 3 * std::ssize(counts) <= numbers,
          "{}: '{:.40}' has {} different numbers, which are no classes; set {} to regression, or choose another {}",
          table.file, column.name, counts.size(), option("task"), option("label_column"));
  if (words.rows == 1 || words.rows == 2) {
    fail("{}: the class is '{:.40}', but the others are numbers", place_of(table, column, words.first_row),
         column.cell(words.first_row));
  }
}

void warn_of_doubtful_classes(const Table& table, const ClassCounts& counts, const TableOptions& options) {
  Fields rare;
  Fields alike;
  std::map<std::string, std::string> first_spelling;
  for (const auto& [name, count] : counts) {
    if (count.rows <= 2) rare.push_back(name);
    const auto [first, is_new] = first_spelling.try_emplace(folded(name), name);
    if (!is_new) alike.insert(alike.end(), {first->second, name});
  }
  if (!rare.empty())
    warn(options.on_warning, text("{}: these classes have only a row or two: {}", table.file, listed(rare)));
  if (!alike.empty())
    warn(options.on_warning,
         text("{}: these classes differ only in case or Unicode form: {}", table.file, listed(alike)));
}

/// A label that is the number of its class.
std::int64_t own_number(const Table& table, const Column& column, std::int64_t row) {
  const double number = column.numbers[row];
  if (number >= 0 && number < data::most_classes && std::trunc(number) == number)
    return static_cast<std::int64_t>(number);
  fail("{}: the label is '{:.40}', but must be a whole number from 0 to {}", place_of(table, column, row),
       column.cell(row), data::most_classes - 1);
}

}  // namespace

Fields classes_of(const data::TableRows& rows, const Fields& trained, const TableOptions& options) {
  const Column& column = *rows.target;
  const auto lacks_class = kind_of(column) == Kind::numbers ? is_missing : is_missing_word;
  ClassCounts counts;
  for (const std::int64_t row : rows.rows) {
    if (!lacks_class(column.cell(row)))
      ++counts.try_emplace(column.category(row), ClassCount{0, row}).first->second.rows;
  }
  require(!counts.empty(), "{}: '{:.40}' is empty", rows.table->file, column.name);
  const ClassNumbers known(trained);
  if (std::ranges::all_of(counts,
                          [&](const auto& entry) { return known.of(column, entry.second.first_row).has_value(); }))
    return trained;
  require_classes(*rows.table, column, counts);
  warn_of_doubtful_classes(*rows.table, counts, options);
  Fields names;
  for (const auto& [name, count] : counts) names.push_back(name);
  const auto number_of = [&](const std::string& name) { return column.numbers[counts.at(name).first_row]; };
  if (std::ranges::none_of(names, [&](const std::string& name) { return std::isnan(number_of(name)); }))
    std::ranges::stable_sort(names, {}, number_of);
  return names;
}

Fields tags_of(const data::TableRows& rows, const Fields& trained, const TableOptions& options) {
  const Column& column = *rows.target;
  ClassCounts counts;
  bool has_several = false;
  for (const std::int64_t row : rows.rows) {
    if (is_missing_word(column.cell(row))) continue;
    const Fields own = data::tags_in(column.cell(row));
    has_several = has_several || own.size() > 1;
    for (const std::string& tag : own) ++counts.try_emplace(tag, ClassCount{0, row}).first->second.rows;
  }
  require(!counts.empty() && std::ssize(counts) <= data::most_classes,
          "{}: '{:.40}' has {} tags, but must have from 1 to {}", rows.table->file, column.name, counts.size(),
          data::most_classes);
  std::set<std::string> tags;
  for (const auto& [tag, count] : counts) {
    tags.insert(tag);
    const bool has_other_separator = tag.find_first_of(",;") != std::string::npos && !column.is_number(count.first_row);
    if (!has_several && trained.empty() && has_other_separator)
      fail("{}: '{:.40}' is one tag, since tags are separated by |", place_of(*rows.table, column, count.first_row),
           tag);
  }
  if (trained.empty() && !has_several) require_classes(*rows.table, column, counts);
  const std::set<std::string> known(trained.begin(), trained.end());
  if (std::ranges::includes(known, tags)) return trained;
  warn_of_doubtful_classes(*rows.table, counts, options);
  return {tags.begin(), tags.end()};
}

void keep_labelled(data::TableRows& rows, const data::TableEncoding& encoding, const TableOptions& options) {
  const Table& table = *rows.table;
  const Column& column = *rows.target;
  const Fields& classes = encoding.target.value().categories;
  const ClassNumbers numbers(classes);
  std::vector<std::int64_t> unlabelled;
  for (const std::int64_t row : std::exchange(rows.rows, {})) {
    const std::optional<std::int64_t> known = classes.empty() ? std::nullopt : numbers.of(column, row);
    const auto has_cell = [&](const Column* each) { return !trimmed(each->cell(row)).empty(); };
    const bool has_features = std::ranges::any_of(rows.features, has_cell);
    const bool is_multilabel = encoding.task == data::Task::multilabel;
    const bool has_no_tag = is_multilabel && has_features && !has_cell(&column);
    if (!known && !has_no_tag && is_missing(column.cell(row))) {
      if (has_features) unlabelled.push_back(row);
      continue;
    }
    if (is_multilabel) {
      const std::vector<float> marks =
          in_context(place_of(table, column, row), [&] { return data::tag_marks(column.cell(row), classes); });
      rows.values.insert(rows.values.end(), marks.begin(), marks.end());
      rows.rows.push_back(row);
      continue;
    }
    if (!known && !classes.empty()) {
      fail("{}: the class '{:.40}' is not among those that are trained: {}", place_of(table, column, row),
           column.cell(row), listed(classes));
    }
    rows.rows.push_back(row);
    if (encoding.task == data::Task::classification)
      rows.labels.push_back(known ? *known : own_number(table, column, row));
  }
  if (unlabelled.empty() || rows.rows.empty()) return;
  warn(options.on_warning, text("{}: it is missing ('{}'), so the row is left out ({} such in all)",
                                place_of(table, column, unlabelled[0]), column.cell(unlabelled[0]), unlabelled.size()));
}

}  // namespace kiln::detail::tables

std::vector<std::string> kiln::data::tags_in(std::string_view label) {
  std::vector<std::string> tags;
  for (std::size_t start = 0; start <= label.size();) {
    const std::size_t end = std::min(label.find('|', start), label.size());
    const std::string_view tag = detail::tables::trimmed(label.substr(start, end - start));
    if (!tag.empty()) tags.emplace_back(tag);
    start = end + 1;
  }
  return tags;
}

std::vector<float> kiln::data::tag_marks(std::string_view label, const std::vector<std::string>& classes) {
  std::vector<float> marks(classes.size());
  for (const std::string& tag : tags_in(label)) {
    const auto found = std::ranges::find(classes, tag);
    if (found == classes.end())
      detail::fail("the tag '{:.40}' is not among those that are trained: {}", tag, detail::tables::listed(classes));
    marks[found - classes.begin()] = 1;
  }
  return marks;
}

void kiln::detail::require_no_tags(const std::string& source, const std::vector<std::string>& classes) {
  for (const std::string& name : classes) {
    require(data::tags_in(name).size() < 2,
            "{}: the label '{:.40}' looks like several; set {} to multilabel, or to classification if it is one",
            source, name, option("task"));
  }
}
