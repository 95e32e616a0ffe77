#include "layout.hpp"

#include <algorithm>
#include <set>

#include "numbers.hpp"

namespace kiln::detail::tables {
namespace {

using RecordSpan = std::span<const Record>;

/// What a cell says about its row, beside the cells below it.
enum class Sign : std::uint8_t { none, like_the_rest, new_value, word_above_numbers };

/// Dates and amounts with a unit count too.
bool looks_numeric(const std::string& cell) {
  return is_any_number(cell) || (!cell.empty() && std::isdigit(static_cast<unsigned char>(cell[0])) != 0);
}

/// As a year is among prices. A few numbers do not show their range.
bool is_far_outside(double number, const std::vector<double>& numbers) {
  constexpr std::size_t enough = 20;
  if (numbers.size() < enough) return false;
  const auto [least, most] = std::ranges::minmax(numbers);
  return least < most && std::abs(number - (least + most) / 2) > 2 * (most - least);
}

Sign sign_of(RecordSpan rows, std::size_t position) {
  const std::string& cell = rows[0].fields[position];
  if (is_missing(cell)) return Sign::none;
  std::vector<double> numbers;
  std::size_t numeric = 0;
  std::multiset<std::string> words;
  for (const Record& row : rows.subspan(1)) {
    if (position >= row.fields.size() || is_missing(row.fields[position]) || row.fields == rows[0].fields) continue;
    const std::string& below = row.fields[position];
    if (const std::optional<double> number = any_number(below)) numbers.push_back(*number);
    if (looks_numeric(below))
      ++numeric;
    else
      words.insert(below);
  }
  if (numeric >= words.size() && looks_numeric(cell))
    return is_far_outside(any_number(cell).value_or(NAN), numbers) ? Sign::new_value : Sign::like_the_rest;
  if (numeric > words.size()) return Sign::word_above_numbers;
  if (words.contains(cell) || (is_sentence(cell) && std::ranges::any_of(words, is_sentence)))
    return Sign::like_the_rest;
  const bool words_repeat = !words.empty() && 2 * std::set(words.begin(), words.end()).size() <= words.size();
  return words_repeat ? Sign::new_value : Sign::none;
}

/// The signs of all cells in the first of some rows.
struct Signs {
  explicit Signs(RecordSpan rows) {
    for (std::size_t i = 0; i < rows[0].fields.size(); ++i) {
      const Sign sign = sign_of(rows, i);
      of_data += sign == Sign::like_the_rest ? 1 : 0;
      of_header += sign == Sign::new_value || sign == Sign::word_above_numbers ? 1 : 0;
      words_above_numbers += sign == Sign::word_above_numbers ? 1 : 0;
    }
  }
  bool show_a_header() const { return of_header > of_data; }

  int of_header = 0;
  int of_data = 0;
  int words_above_numbers = 0;
};

/// The numbers of a row, if there are three or more and they only go up, as years and wavelengths do.
std::vector<double> rising_numbers(const Fields& fields) {
  std::vector<double> numbers;
  for (const std::string& cell : fields) {
    if (const std::optional<double> number = any_number(cell)) numbers.push_back(*number);
  }
  if (numbers.size() < 3 || std::ranges::adjacent_find(numbers, std::greater_equal()) != numbers.end()) return {};
  return numbers;
}

bool has_even_steps(const std::vector<double>& numbers) {
  const auto is_uneven = [&](double a, double b) { return std::abs((b - a) / (numbers[1] - numbers[0]) - 1) > 1e-6; };
  return std::ranges::adjacent_find(numbers, is_uneven) == numbers.end();
}

std::size_t filled_cells(const Fields& fields) {
  return fields.size() - static_cast<std::size_t>(std::ranges::count(fields, ""));
}

class LayoutFinder {
 public:
  LayoutFinder(const std::vector<Record>& records, const TableOptions& options)
      : records_(records),
        options_(options),
        usual_fields_(commonest(records, field_count)),
        usual_width_(commonest(records, filled_width)),
        usual_cells_(commonest(records, filled_cells)) {
    for (const std::string& heading : options.wanted_headings) {
      if (!is_any_number(heading)) known_.insert(folded(heading));
    }
  }

  Layout find() const {
    RecordSpan rows = below_titles();
    Layout layout{.last_line_above = rows[0].line - 1, .has_header = starts_with_header(rows)};
    if (!layout.has_header) {
      layout.headings.resize(usual_fields_);
      for (const Record& row : rows) {
        if (fits(row)) layout.least_width = std::max(layout.least_width, filled_width(row.fields));
      }
      if (rows.size() < records_.size())
        layout.warning = text("it has no header, and the lines above line {} are taken for a title", rows[0].line);
      return layout;
    }
    layout.headings = headings_of(rows);
    layout.least_width = filled_width(layout.headings);
    for (layout.last_line_above = rows[0].line; is_units(rows.subspan(1)); rows = rows.subspan(1)) {
      layout.last_line_above = rows[1].line;
      layout.warning = text("line {} has words where the rest has numbers, and is taken for units", rows[1].line);
    }
    return layout;
  }

 private:
  bool fits(const Record& row) const {
    return row.fields.size() >= usual_width_ && filled_width(row.fields) <= usual_fields_;
  }

  bool has_known_heading(const Record& row) const {
    const auto is_known = [&](const std::string& cell) {
      const auto repeats_it = [&](const Record& other) {
        return other.fields != row.fields && std::ranges::count(other.fields, cell) > 0 && other.line > row.line;
      };
      // "target" may be a category too.
      return known_.contains(folded(cell)) &&
             (options_.header == true || std::ranges::count_if(records_, repeats_it) < 2);
    };
    return options_.header != false && filled_cells(row.fields) >= std::min<std::size_t>(2, usual_cells_) &&
           (std::ranges::any_of(row.fields, is_known) || has_all_features(row));
  }

  /// One name is not enough here, since a feature called "yes" or "2024" may stand in a row of data too.
  bool has_all_features(const Record& row) const {
    if (!options_.encoding || !options_.encoding->has_header) return false;
    std::set<std::string> cells;
    for (const std::string& cell : row.fields) cells.insert(folded(cell));
    return std::ranges::all_of(options_.encoding->features, [&](const data::ColumnEncoding& feature) {
      return cells.contains(folded(feature.name));
    });
  }

  /// R writes no heading above its row names.
  bool lacks_first_heading(RecordSpan rows) const {
    const Fields& fields = rows[0].fields;
    if (fields.size() < 2 || fields.size() + 1 != usual_width_ || rows[0].precedes_empty_row) return false;
    std::set<std::string> row_names;
    return std::ranges::none_of(fields, is_any_number) && std::ranges::all_of(rows.subspan(1), [&](const Record& row) {
             return row_names.insert(row.fields[0]).second;
           });
  }

  bool may_be_title(RecordSpan rows) const {
    if (rows.size() < 2 || has_known_heading(rows[0])) return false;
    if (!fits(rows[0]) || 2 * filled_cells(rows[0].fields) <= usual_cells_) return true;
    return rows[0].precedes_empty_row && (has_known_heading(rows[1]) || Signs(rows.subspan(1)).show_a_header());
  }

  /// It cannot be a row, not even a damaged one.
  bool must_be_title(RecordSpan rows) const {
    const Record& row = rows[0];
    if (rows.size() < 2 || fits(row) || has_known_heading(row) || lacks_first_heading(rows)) return false;
    const bool is_short_text = row.fields.size() < usual_width_ && std::ranges::none_of(row.fields, is_any_number);
    return is_short_text || row.fields[0].starts_with('#') || (row.precedes_empty_row && !is_any_number(row.fields[0]));
  }

  /// A row with few cells is a title only above a header, so that no data is taken for one.
  RecordSpan below_titles() const {
    RecordSpan rows = records_;
    while (may_be_title(rows)) rows = rows.subspan(1);
    if (has_known_heading(rows[0]) || (options_.header != false && Signs(rows).show_a_header())) return rows;
    rows = records_;
    while (must_be_title(rows)) rows = rows.subspan(1);
    return rows;
  }

  bool starts_with_header(RecordSpan rows) const {
    if (options_.header) return *options_.header;
    const Signs signs(rows);
    if (has_known_heading(rows[0]) || signs.show_a_header() || lacks_first_heading(rows)) return true;
    std::vector<double> steps = rising_numbers(rows[0].fields);
    const bool is_unlike_the_next = rows.size() > 1 && rising_numbers(rows[1].fields).empty() &&
                                    std::ranges::count_if(rows[1].fields, is_any_number) >= std::ssize(steps);
    if (!is_unlike_the_next || (!has_even_steps(steps) && signs.of_header == 0)) steps.clear();
    // pandas heads the columns of an unnamed table 0, 1, 2 and so on. A short run may well be data.
    const bool counts = !steps.empty() && steps[0] == 0 && steps[1] == 1 && has_even_steps(steps);
    if (counts && (steps.size() > 4 || rows[0].fields[0].empty() || signs.of_header > 0)) return true;
    const bool has_words_of_data = signs.of_data > std::ssize(steps);
    const bool is_data = signs.of_data > signs.of_header && (steps.empty() || has_words_of_data);
    // The training file's headings would have been recognised.
    if (is_data || options_.encoding) return false;
    require(signs.of_data == 0, "line {} could be a header or a row of data; say which with {}", rows[0].line,
            option("header"));
    return true;
  }

  Fields headings_of(RecordSpan rows) const {
    Fields headings = rows[0].fields;
    if (lacks_first_heading(rows)) headings.insert(headings.begin(), "");
    if (headings[0].starts_with("# ")) headings[0].erase(0, 2);  // as NumPy writes a header
    for (std::string& heading : headings) {
      if (heading.size() > 2 && heading.front() == '\'' && heading.back() == '\'')
        heading = heading.substr(1, heading.size() - 2);
    }
    return headings;
  }

  /// One word among numbers may be a typing error in a row of data, but two are not.
  static bool is_units(RecordSpan rows) {
    if (rows.size() < 2 || std::ranges::any_of(rows[0].fields, looks_numeric)) return false;
    const Signs signs(rows);
    return signs.words_above_numbers >= 2 && signs.of_data == 0;
  }

  RecordSpan records_;
  const TableOptions& options_;
  std::size_t usual_fields_;
  std::size_t usual_width_;
  std::size_t usual_cells_;
  std::set<std::string> known_{"label"};
};

}  // namespace

Layout find_layout(const std::vector<Record>& records, const TableOptions& options) {
  return LayoutFinder(records, options).find();
}

}  // namespace kiln::detail::tables
