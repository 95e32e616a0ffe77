#include "rules.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "csv_text.hpp"

namespace kiln::detail::tables {
namespace {

using vision::lower_case;
using Records = std::vector<Fields>;

constexpr std::size_t records_sampled = 200;
/// So few values may always be classes or categories.
constexpr std::int64_t few_values = 10;

bool is_whole(double number) { return std::trunc(number) == number; }
bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

// Numbers as spreadsheets format them

/// The number in `cell`, which may have a currency or a percent sign, and its digits in groups of three.
std::optional<double> formatted_number(std::string cell, char decimal_mark) {
  for (const std::string_view sign : {"$", "€", "£", "¥", "%", "\u00A0", "\u202F", "’"}) {
    for (std::size_t at = 0; (at = cell.find(sign, at)) != std::string::npos;) cell.replace(at, sign.size(), " ");
  }
  const bool is_negative = cell.starts_with("- ");  // as in -$5
  cell.erase(0, cell.find_first_not_of(' ', is_negative ? 1 : 0));
  cell.erase(cell.find_last_not_of(' ') + 1);
  if (cell.ends_with(',')) return std::nullopt;
  std::size_t end = std::min(cell.find(decimal_mark), cell.size());
  const std::string_view group_marks = decimal_mark == '.' ? ", '" : ". '";
  const bool is_grouped = end > 4 && group_marks.find(cell[end - 4]) != std::string_view::npos;
  for (; end > 4 && group_marks.find(cell[end - 4]) != std::string_view::npos; end -= 4) cell.erase(end - 4, 1);
  const std::size_t sign = cell.starts_with('-') ? 1 : 0;
  if (is_grouped && (end - sign > 3 || cell[sign] == '0')) return std::nullopt;
  const std::optional<double> number = parse_number(cell, decimal_mark);
  if (!number || std::isnan(*number)) return std::nullopt;
  return is_negative ? -*number : *number;
}

std::optional<double> any_number(const std::string& cell) {
  const std::optional<double> number = formatted_number(cell, '.');
  return number ? number : formatted_number(cell, ',');
}

bool is_text(const std::string& cell) { return !is_missing(cell) && !any_number(cell); }

/// The unit that every cell of a column ends in, as in "39.1 mm", or nothing.
std::string shared_unit(const Column& column) {
  if (!std::ranges::all_of(column.numbers, [](double number) { return std::isnan(number); })) return "";
  std::optional<std::string> unit;
  for (const std::string& word : column.words) {
    if (is_missing(word)) continue;
    const std::size_t end = word.find_last_of("0123456789") + 1;
    if (word.substr(end) != unit.value_or(word.substr(end)) || !any_number(word.substr(0, end))) return "";
    unit = word.substr(end);
  }
  return unit.value_or("");
}

/// What a column's own cells say about its decimal mark.
struct MarkEvidence {
  explicit MarkEvidence(const Column& column) : needs_point(column.point_line > 0) {
    std::int64_t unreadable = 0;
    for (const std::string& word : column.words) {
      const std::optional<double> with_point = formatted_number(word, '.');
      const std::optional<double> with_comma = formatted_number(word, ',');
      unreadable += !with_point && !with_comma && !is_missing(word) ? 1 : 0;
      needs_point = needs_point || (with_point && !with_comma);
      needs_comma = needs_comma || (with_comma && !with_point);
      if (with_point && with_comma && with_point != with_comma) ambiguous.push_back(word);
    }
    is_of_text = 2 * unreadable > std::ssize(column.words);
  }

  bool needs_point = false;
  bool needs_comma = false;
  bool is_of_text = false;
  /// Such as "2,805".
  Fields ambiguous;
};

/// How the trained model has a column, if as numbers.
const data::ColumnEncoding* trained_numbers(const Column& column, const OpenOptions& options) {
  const std::optional<data::TableEncoding>& table = options.preprocessing.table;
  if (!table) return nullptr;
  const auto found = std::ranges::find(table->features, column.name, &data::ColumnEncoding::name);
  const data::ColumnEncoding* encoding =
      found != table->features.end() ? &*found : options.preprocessing.regression_target();
  return encoding != nullptr && encoding->name == column.name && encoding->categories.empty() ? encoding : nullptr;
}

/// The decimal mark of a column in which every mark has three digits after it, and so may split thousands.
char guess_decimal_mark(const Table& table, const Column& column, const Fields& ambiguous,
                        std::optional<char> mark_of_file, const OpenOptions& options) {
  const std::string& example = ambiguous[0];
  const char own = example.find(',') != std::string::npos ? ',' : '.';
  const char other = own == ',' ? '.' : ',';
  if (std::ranges::any_of(column.numbers, [](double number) { return std::abs(number) >= 1000; })) return own;
  if (mark_of_file) return *mark_of_file;
  if (const data::ColumnEncoding* trained = trained_numbers(column, options)) {
    const auto distance = [&](char mark) {
      return std::abs(formatted_number(example, mark).value_or(0) - trained->mean);
    };
    return distance(own) <= distance(other) ? own : other;
  }
  // Fractions with a fixed number of digits would have them in every cell.
  const auto is_unmarked = [&](const std::string& word) {
    return word.find(own) == std::string::npos && any_number(word);
  };
  const bool are_thousands = std::ssize(ambiguous) >= few_values && (std::ranges::any_of(column.numbers, is_whole) ||
                                                                     std::ranges::any_of(column.words, is_unmarked));
  if (are_thousands || own == ',') {
    vision::warn(options, text("{}: in '{:.40}', '{}' is taken as {}; save the file without thousands separators, or "
                               "with more decimals, to be sure",
                               table.file, column.name, example,
                               formatted_number(example, are_thousands ? other : own).value_or(0)));
  }
  return are_thousands ? other : own;
}

// The layout

/// The lines above the rows of an ARFF or KEEL file.
bool is_preamble(const Fields& row) {
  const std::string start = lower_case(row[0]);
  return start == "%" || (start.starts_with("% ") && row.size() == 1) ||
         std::ranges::any_of(names("@relation", "@attribute", "@input", "@output", "@data"),
                             [&](std::string_view word) { return start.starts_with(word); });
}

Records first_records(std::string_view content, char delimiter) {
  Records sample;
  try {
    for (CsvRecords records(content, delimiter); sample.size() < records_sampled && records.next();)
      sample.push_back(records.fields());
  } catch (const Error&) {
    if (sample.empty() && delimiter == ',') throw;  // otherwise reading the rows reports the open quote
  }
  return sample;
}

/// The commonest number of fields, and the share of the records that have it.
std::pair<std::size_t, double> usual_width(const Records& records) {
  std::map<std::size_t, double> counts{{0, 0}};
  for (const Fields& fields : records) counts[fields.size()] += is_preamble(fields) ? 0 : 1;
  const auto& [width, count] =
      *std::ranges::max_element(counts, {}, [](const auto& entry) { return std::pair(entry.second, entry.first); });
  return {width, count / std::max(1.0, static_cast<double>(records.size()))};
}

/// The right delimiter gives rows of one width, and leaves the most numbers.
char guess_delimiter(std::string_view content) {
  char best = ',';
  double best_score = 0;
  double best_share = 0.5;
  for (const char delimiter : {';', '\t', ',', '|', ' '}) {
    const Records records = first_records(content, delimiter);
    const auto [width, share] = usual_width(records);
    if (width < 2) continue;
    double texts = 0;
    double cells = 0;
    for (const Fields& fields : records) {
      texts += static_cast<double>(std::ranges::count_if(fields, is_text));
      cells += static_cast<double>(fields.size());
    }
    // Texts have spaces too, so spaces must do better than a sign, and as well as tabs.
    const bool ties = share == best_share && share > 0.5 && (texts == 0 || best == '\t');
    if (delimiter == ' ' && share <= best_share && !ties) continue;
    best_share = std::max(best_share, share);
    const double score = 1 + 2 * share - texts / cells;
    if (score > best_score) std::tie(best, best_score) = std::pair(delimiter, score);
  }
  return best;
}

/// 1 if a cell of `row` is unlike the cells below it, -1 if it is like them, and 0 if they do not tell.
int heading_vote(const Fields& row, std::span<const Fields> below, std::size_t position) {
  const std::string& cell = row[position];
  std::vector<double> numbers;
  std::multiset<std::string> words;
  for (const Fields& fields : below) {
    if (fields == row || position >= fields.size() || is_missing(fields[position])) continue;
    if (const std::optional<double> number = any_number(fields[position]))
      numbers.push_back(*number);
    else
      words.insert(fields[position]);
  }
  if (cell.empty()) return position == 0 ? 1 : 0;
  if (is_missing(cell) || words.contains(cell)) return -1;
  const std::optional<double> number = any_number(cell);
  if (numbers.size() <= words.size())
    return !words.empty() && 2 * std::set(words.begin(), words.end()).size() <= words.size() ? 1 : 0;
  if (!number) return 1;
  if (std::ssize(numbers) < 2 * few_values) return -1;
  const auto [least, most] = std::ranges::minmax(numbers);
  const bool is_far = least < most && std::abs(*number - (least + most) / 2) > 2 * (most - least);
  return is_far || (cell.find_first_of(".,e") == std::string::npos && *number != 0 &&
                    std::ranges::none_of(numbers, is_whole))
             ? 1
             : -1;
}

bool looks_like_header(const Fields& row, std::span<const Fields> below, const OpenOptions& options) {
  const std::span<const std::string> cells = std::span(row).first(filled_width(row));
  if (std::ranges::count(cells, "label", lower_case) > 0) return true;
  if (const auto& known = options.preprocessing.table; known && known->has_header) {
    const std::set<std::string> names(cells.begin(), cells.end());
    if (std::ranges::all_of(known->features, [&](const auto& feature) { return names.contains(feature.name); }))
      return true;
  }
  int votes = 0;
  int votes_of_texts = 0;
  std::vector<double> numbers;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const int vote = heading_vote(row, below, i);
    votes += vote;
    if (const std::optional<double> number = any_number(cells[i]))
      numbers.push_back(*number);
    else
      votes_of_texts += vote;
  }
  if (numbers.empty()) return votes > 0 || (votes == 0 && (!below.empty() || !options.preprocessing.table));
  // Years, wavelengths, or the 0, 1, 2 that pandas writes.
  const bool ascends = std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end();
  const bool counts = ascends && numbers[0] == 0 && numbers.back() == static_cast<double>(numbers.size() - 1) &&
                      std::ranges::all_of(numbers, is_whole);
  return votes > 0 || (ascends && numbers.size() >= 3 && votes_of_texts > 0) ||
         (counts && (numbers.size() > 4 || votes_of_texts > 0));
}

bool is_title(const Fields& row, std::size_t width) {
  if (is_preamble(row) || (row[0].find_first_of("#%") == 0 && row.size() != width)) return true;
  const auto filled = row.size() - static_cast<std::size_t>(std::ranges::count(row, ""));
  return (filled == 1 && width > 2) || (2 * filled <= width && !row[0].empty() && std::ranges::any_of(row, is_text));
}

/// Rows of units or types have text where `typical` has numbers, and no numbers.
std::size_t count_unit_rows(std::span<const Fields> rows, const Fields& typical) {
  const auto has_number = [](const Fields& row) {
    return std::ranges::any_of(row, [](const std::string& cell) { return any_number(cell).has_value(); });
  };
  std::int64_t balance = 0;
  for (std::size_t i = 0; !rows.empty() && i < std::min(typical.size(), rows[0].size()); ++i)
    balance += any_number(typical[i]) ? (is_text(rows[0][i]) ? 1 : -1) : 0;
  const auto count = static_cast<std::size_t>(std::ranges::find_if(rows, has_number) - rows.begin());
  return balance > 0 && count <= 2 && std::ssize(rows) > few_values &&
                 std::ranges::count_if(rows, has_number) + count + 1 >= rows.size()
             ? count
             : 0;
}

// The columns

struct Census {
  explicit Census(const Column& column) {
    std::vector<std::int64_t> uses(column.words.size());
    std::vector<double> sorted;
    for (std::int64_t row = 0; row < column.rows(); ++row) {
      if (column.is_number(row))
        sorted.push_back(column.numbers[row]);
      else
        ++uses[column.word_of[row]];
    }
    for (std::size_t word = 0; word < uses.size(); ++word) {
      // Among words, "none" and "-" are values like any other.
      const std::string& cell = column.words[word];
      if (uses[word] == 0 || (sorted.empty() ? cell.empty() || cell == "NA" : is_missing(cell))) continue;
      texts += uses[word];
      note_value(uses[word]);
    }
    std::ranges::sort(sorted);
    for (auto first = sorted.begin(); first != sorted.end(); ++distinct_numbers) {
      const auto last = std::upper_bound(first, sorted.end(), *first);
      note_value(last - first);
      first = last;
    }
    numbers = std::ssize(sorted);
    are_whole = std::ranges::all_of(sorted, is_whole);
    if (numbers > 0) std::tie(least, most) = std::pair(sorted.front(), sorted.back());
  }

  void note_value(std::int64_t uses) {
    ++distinct;
    commonest = std::max(commonest, uses);
  }
  std::int64_t filled() const { return numbers + texts; }
  /// Whether the numbers are 0, 1, 2 or 1, 2, 3 and so on, with none left out.
  bool counts_up() const {
    return are_whole && (least == 0 || least == 1) && most - least + 1 == static_cast<double>(distinct_numbers);
  }

  std::int64_t numbers = 0;
  std::int64_t texts = 0;
  std::int64_t distinct = 0;
  std::int64_t distinct_numbers = 0;
  /// How often the commonest value occurs.
  std::int64_t commonest = 0;
  bool are_whole = true;
  double least = 0;
  double most = 0;
};

bool names_ids(const std::string& heading) {
  const std::string name = lower_case(heading);
  const bool ends_in_id = name.size() > 2 && name.ends_with("id") &&
                          (std::isalpha(static_cast<unsigned char>(name[name.size() - 3])) == 0 ||
                           (heading[name.size() - 2] == 'I' && heading[name.size() - 3] == name[name.size() - 3]));
  return ends_in_id || is_among(name, {"id", "index", "no", "no.", "#", "row", "rownames", "row.names", "rowid"});
}

bool looks_like_classes(const Column& column) {
  const Census census(column);
  const std::int64_t rows = column.rows();
  if (census.distinct < 2 || 2 * census.filled() <= rows || 1000 * census.commonest > 999 * census.filled())
    return false;
  if (census.texts > census.numbers)
    return census.distinct <= few_values || census.distinct * census.distinct <= 4 * rows;
  const bool is_balanced = census.commonest * census.distinct <= 3 * rows && 3 * census.distinct <= rows;
  return census.are_whole && (census.distinct <= few_values || (census.counts_up() && is_balanced));
}

/// "'a', 'b' and 3 more".
std::string listed(const Fields& names) {
  constexpr std::size_t most_shown = 5;
  std::string list;
  for (const std::string& name : std::span(names).first(std::min(most_shown, names.size())))
    list += text("{}'{:.40}'", list.empty() ? "" : ", ", name);
  return names.size() > most_shown ? text("{} and {} more", list, names.size() - most_shown) : list;
}

}  // namespace

Layout guess_layout(std::string_view content, const OpenOptions& options) {
  Layout layout{.delimiter = guess_delimiter(content)};
  const Records sample = first_records(content, layout.delimiter);
  require(!sample.empty(), "it has no rows of data");
  const std::size_t usual = usual_width(sample).first;
  std::span<const Fields> rows = sample;
  const auto precedes_header = [&] {
    return rows[0].size() != usual && looks_like_header(rows[1], rows.subspan(2), options) &&
           std::ranges::all_of(rows[1], [](const auto& cell) { return !any_number(cell); });
  };
  for (; rows.size() > 1 && (is_title(rows[0], usual) || precedes_header()); rows = rows.subspan(1))
    ++layout.title_rows;

  std::size_t width = 0;
  for (const Fields& fields : rows.subspan(1))
    width = std::max(width, fields.size() == usual ? filled_width(fields) : 0);
  Fields first = rows[0];
  // R writes no heading above its row names.
  if (first.size() + 1 == width &&
      std::ranges::none_of(first, [](const auto& cell) { return any_number(cell).has_value(); }))
    first.insert(first.begin(), "");
  layout.has_header = options.header ? *options.header : looks_like_header(first, rows.subspan(1), options);
  if (!layout.has_header) {
    layout.headings.resize(usual);
    if (layout.title_rows > 0)
      layout.doubt = text("it has no header, and the rows up to number {} are taken as a title", layout.title_rows);
    return layout;
  }
  if (first[0].starts_with("# ")) first[0].erase(0, 2);  // as NumPy writes a header
  for (std::string& heading : first) {
    if (heading.size() > 2 && heading.front() == '\'' && heading.back() == '\'')
      heading = heading.substr(1, heading.size() - 2);
  }
  layout.unit_rows = count_unit_rows(rows.subspan(1), rows[rows.size() / 2]);
  if (layout.unit_rows > 0)
    layout.doubt = "the text between its header and its numbers is taken as units or types, and left out";
  if (!options.header && std::ranges::none_of(first, is_text))
    layout.doubt = "its first row is taken as a header, though it has only numbers; `header` says otherwise";
  first.resize(std::max(filled_width(first), std::min(width, first.size())));
  layout.headings = std::move(first);
  return layout;
}

bool is_footnote(const Fields& fields, std::size_t width) {
  return fields.size() < width &&
         std::ranges::all_of(fields, [](const std::string& cell) { return !any_number(cell); });
}

std::optional<std::string> total_in_last_row(const Table& table) {
  const std::int64_t last = std::ssize(table.lines) - 1;
  for (const Column& column : table.columns) {
    if (last < 2 || column.is_number(last)) continue;
    std::string word = column.spelled(last);
    if (!is_among(lower_case(word), {"total", "total:", "totals", "grand total", "sum"})) continue;
    if (std::ranges::none_of(std::views::iota(std::int64_t{0}, last),
                             [&](std::int64_t row) { return column.spelled(row) == word; }))
      return word;
  }
  return std::nullopt;
}

bool is_missing(const std::string& cell) {
  return cell.size() <= 4 &&
         is_among(lower_case(cell), {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-"});
}

bool may_split_thousands(const std::string& cell) {
  return cell.size() > 4 && cell[cell.size() - 4] == '.' && formatted_number(cell, ',');
}

void read_formatted_numbers(Table& table, char delimiter, const OpenOptions& options) {
  std::vector<MarkEvidence> evidence;
  std::set<char> marks;
  for (Column& column : table.columns) {
    const bool may_have_unit = std::ssize(column.words) > few_values || trained_numbers(column, options) != nullptr;
    const std::string unit = may_have_unit ? shared_unit(column) : "";
    if (!any_number("1" + unit)) {
      vision::warn(options,
                   text("{}: '{:.40}' is read as numbers, without their '{:.20}'", table.file, column.name, unit));
      for (std::string& word : column.words) word.resize(word.size() - (is_missing(word) ? 0 : unit.size()));
    }
    const MarkEvidence& found = evidence.emplace_back(column);
    if (found.needs_point && !found.is_of_text) marks.insert('.');
    if (found.needs_comma && !found.is_of_text) marks.insert(',');
  }
  if (marks.empty() && delimiter == ',') marks.insert('.');
  const std::optional<char> mark_of_file = marks.size() == 1 ? std::optional(*marks.begin()) : std::nullopt;

  for (Column& column : table.columns) {
    const MarkEvidence& own = evidence[column.position];
    const char mark = own.needs_comma ? ','
                      : own.needs_point || own.ambiguous.empty()
                          ? '.'
                          : guess_decimal_mark(table, column, own.ambiguous, mark_of_file, options);
    std::vector<double> number_of;
    number_of.reserve(column.words.size());
    for (const std::string& word : column.words) number_of.push_back(formatted_number(word, mark).value_or(NAN));
    for (std::int64_t row = 0; row < column.rows() && !number_of.empty(); ++row) {
      if (column.is_number(row)) continue;
      column.numbers[row] = number_of[column.word_of[row]];
      if (column.is_number(row) && column.words[column.word_of[row]].find(mark) != std::string::npos)
        (mark == ',' ? column.comma_line : column.point_line) = table.lines[row];
    }
  }
}

bool is_empty(const Column& column) {
  return std::ranges::all_of(column.numbers, [](double x) { return std::isnan(x); }) &&
         std::ranges::all_of(column.words, is_missing);
}

bool holds_numbers(const Column& column) {
  if (std::ranges::all_of(column.words, is_missing)) return true;
  const Census census(column);
  return census.texts == 0 || (census.distinct_numbers > few_values && 10 * census.texts <= census.filled());
}

bool holds_ids(const Table& table, const Column& column) {
  const std::int64_t rows = column.rows();
  const bool is_index = table.has_header &&
                        ((column.position == 0 && column.heading.empty()) || column.heading.starts_with("Unnamed: 0"));
  const bool is_named = is_index || names_ids(column.heading);
  if (!is_named && column.position > 0 && column.words.empty()) return false;
  const Census census(column);
  if (is_named) return 2 * census.distinct > rows || (is_index && census.texts == 0);
  if (census.distinct <= 2 * few_values) return false;
  if (!holds_numbers(column)) return 2 * census.distinct > census.filled();
  return column.position == 0 && census.are_whole && census.distinct == rows &&
         (census.counts_up() || (!table.has_header && rows >= 100));
}

bool holds_pixels(const Columns& columns, bool is_shaped) {
  if (columns.empty() || (columns.size() < 16 && !is_shaped)) return false;
  std::size_t bright_columns = 0;
  std::int64_t damaged = 0;
  for (const Column* column : columns) {
    double brightest = 0;
    for (const double value : column->numbers) {
      if (std::isnan(value))
        ++damaged;
      else if (value < 0 || value > 255 || !is_whole(value))
        return false;
      else
        brightest = std::max(brightest, value);
    }
    bright_columns += brightest > 127 ? 1 : 0;
  }
  return 100 * damaged <= std::ssize(columns) * columns[0]->rows() &&
         (is_shaped || 2 * bright_columns > columns.size());
}

const Column& guess_class_column(const Table& table, const Columns& candidates, const OpenOptions& options) {
  Columns labels;
  Columns likely;
  for (const Column& column : table.columns) {
    const std::string heading = lower_case(column.heading);
    if (std::ranges::count(candidates, &column) == 0) continue;
    if (heading == "label") labels.push_back(&column);
    if (heading == "class" || heading == "target") likely.push_back(&column);
  }
  require(labels.size() < 2, "{}: two columns are headed 'label'; choose one with `label_column`", table.file);
  if (!labels.empty()) return *labels[0];
  require(!candidates.empty(), "{}: it has no column that could be the target", table.file);
  require(options.task == data::Task::classification,
          "{}: regression needs `label_column`, to name the column to predict", table.file);
  for (const Column* end : {candidates.front(), candidates.back()}) {
    if (std::ranges::count(likely, end) == 0) likely.push_back(end);
  }
  std::erase_if(likely, [](const Column* column) { return !looks_like_classes(*column); });
  Fields others;
  for (const Column* column : likely | std::views::drop(1)) others.push_back(column->name);
  // In a wide table, a column in the middle is hardly the class.
  const bool is_by_position = likely.size() == 1 && !is_among(lower_case(likely[0]->heading), {"class", "target"});
  if (likely.empty() || (is_by_position && candidates.size() <= 50)) {
    for (const Column* column : candidates) {
      if (std::ranges::count(likely, column) == 0 && looks_like_classes(*column)) others.push_back(column->name);
    }
  }
  if (!likely.empty() && !others.empty()) {
    vision::warn(options, text("{}: '{:.40}' is taken as the class, but {} could be too; choose with `label_column`",
                               table.file, likely[0]->name, listed(others)));
  }
  if (!likely.empty()) return *likely[0];

  const Column& first = *candidates[0];
  if (holds_pixels({candidates.begin() + 1, candidates.end()}, options.shape.has_value())) return first;
  if (const Census census(first);
      (!holds_numbers(first) || census.counts_up()) && 3 * census.distinct <= first.rows()) {
    vision::warn(options,
                 text("{}: '{:.40}' is taken as the class, though it has many values; choose with `label_column`",
                      table.file, first.name));
    return first;
  }
  fail(
      "{}: neither the first column, '{:.40}', nor the last, '{:.40}', looks like classes{}.\nName the column to "
      "predict with `label_column`, and set `task` to regression if it holds amounts.",
      table.file, first.name, candidates.back()->name, others.empty() ? "" : text(", but {} may be", listed(others)));
}

Fields class_names(const Table& table, const Column& column) {
  const Census census(column);
  // A word or two among numbers is damage, and no class.
  const bool are_numbers = census.numbers > census.texts && census.texts <= 2;
  if (are_numbers && census.are_whole && census.least >= 0 && census.most < data::most_classes) return {};
  require(!are_numbers || census.distinct <= few_values || 3 * census.distinct <= column.rows(),
          "{}: '{:.40}' has {} different numbers, which are no classes; set `task` to regression, or choose another "
          "`label_column`",
          table.file, column.name, census.distinct);
  require(census.distinct <= data::most_classes, "{}: it has {} classes, but the limit is {}", table.file,
          census.distinct, data::most_classes);
  std::set<std::pair<double, std::string>> sorted;
  for (std::int64_t row = 0; row < column.rows(); ++row) {
    if (column.is_number(row) || (!are_numbers && !column.spelled(row).empty()))
      sorted.emplace(are_numbers ? column.numbers[row] : 0, column.spelled(row));
  }
  require(!sorted.empty(), "{}: '{:.40}' is empty", table.file, column.name);
  Fields names;
  for (const auto& [number, name] : sorted) names.push_back(name);
  return names;
}

void check_classes(const Table& table, const Column& column, const Rows& rows, const OpenOptions& options) {
  std::map<std::string, std::int64_t> counts;
  for (const std::int64_t row : rows) ++counts[column.spelled(row)];
  Fields rare;
  Fields missing;
  Fields alike;
  std::map<std::string, std::string> first_spelling;
  for (const auto& [name, count] : counts) {
    if (count <= 2) rare.push_back(name);
    if (is_missing(name) && !counts.contains("+")) missing.push_back(name);
    const auto [first, is_new] = first_spelling.try_emplace(folded(name), name);
    if (!is_new) alike.insert(alike.end(), {first->second, name});
  }
  for (const auto& [names, trouble] :
       {std::pair(&rare, "have only a row or two"), std::pair(&missing, "look like missing values"),
        std::pair(&alike, "differ only in case or Unicode form")}) {
    if (!names->empty()) vision::warn(options, text("{}: these classes {}: {}", table.file, trouble, listed(*names)));
  }
}

}  // namespace kiln::detail::tables
