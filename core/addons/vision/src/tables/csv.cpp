#include "kiln/data/csv.hpp"

#include <strings.h>

#include <algorithm>
#include <cmath>

#include "csv_text.hpp"
#include "kiln/io/file.hpp"

namespace kiln::data {
namespace {

using detail::CsvRecords;
using detail::filled_width;
using detail::require;
using Fields = std::vector<std::string>;

constexpr int records_sampled = 50;

bool is_label_heading(const std::string& field) { return strcasecmp(field.c_str(), "label") == 0; }
bool is_numeric(const std::string& field) { return detail::parse_number(field) || detail::parse_number(field, ','); }

/// pandas heads the columns of an unnamed table 0, 1, 2 and so on, after an empty heading for its row numbers.
bool is_counting_header(const Fields& fields) {
  const std::size_t first = fields[0].empty() ? 1 : 0;
  for (std::size_t i = first; i < filled_width(fields); ++i) {
    if (fields[i] != std::to_string(i - first)) return false;
  }
  return first == 1 || filled_width(fields) > 4;  // a shorter run may well be data
}

struct Dialect {
  char delimiter = ',';
  /// The most common width among the first records.
  std::size_t width = 0;
};

/// The right delimiter leaves the most numbers. A decimal comma can fool the comma, so a tie goes to the others.
Dialect guess_dialect(std::string_view text) {
  Dialect best;
  double best_share = -1;
  for (const char delimiter : {';', '\t', ','}) {
    std::map<std::size_t, int> widths;
    double numbers = 0;
    double fields = 0;
    try {
      CsvRecords records(text, delimiter);
      for (int i = 0; i < records_sampled && records.next(); ++i) {
        const auto count = std::ranges::count_if(records.fields(), is_numeric);
        if (count > 0) ++widths[filled_width(records.fields())];
        numbers += static_cast<double>(count);
        fields += static_cast<double>(filled_width(records.fields()));
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reading the table reports the open quote, with its line
    }
    if (widths.empty()) continue;
    const std::size_t width = std::ranges::max_element(widths, {}, [](const auto& entry) {
                                return std::pair(entry.second, entry.first);
                              })->first;
    const double share = numbers / fields + (delimiter == ',' ? 0 : 1);
    if (width < 2 || share <= best_share) continue;
    best = {delimiter, width};
    best_share = share;
  }
  return best;
}

/// Reads the numbers of one file, which must all use the same decimal mark.
class NumberReader {
 public:
  explicit NumberReader(char delimiter) : allows_comma_(delimiter != ',') {}

  float read(const std::string& field, std::int64_t line, std::size_t column) {
    const bool has_comma = allows_comma_ && field.find(',') != std::string::npos;
    const std::optional<double> value = detail::parse_number(field, has_comma ? ',' : '.');
    const auto number = static_cast<float>(value.value_or(0));
    require(value && std::isfinite(number), "line {}, column {}: '{:.40}' is not a finite number", line, column + 1,
            field);
    if (has_comma)
      comma_line_ = line;
    else if (field.find('.') != std::string::npos)
      point_line_ = line;
    require(comma_line_ == 0 || point_line_ == 0,
            "line {} has a decimal comma, but line {} has a point; use one, and no thousands separator", comma_line_,
            point_line_);
    return number;
  }

 private:
  bool allows_comma_;
  std::int64_t comma_line_ = 0;
  std::int64_t point_line_ = 0;
};

/// Moves to the first row of data, and returns the header if there is one.
Fields skip_to_data(CsvRecords& records, std::size_t width) {
  Fields header;
  while (records.next()) {
    const Fields& fields = records.fields();
    const auto numbers = static_cast<std::size_t>(std::ranges::count_if(fields, is_numeric));
    const std::size_t filled = filled_width(fields);
    const bool is_title = numbers < filled && 2 * filled <= width;
    const bool is_surely_heading = std::ranges::any_of(fields, is_label_heading) || is_counting_header(fields);
    // Below a header, no damaged row may pass for a title or for another header.
    if (std::ranges::any_of(header, is_label_heading) || (!header.empty() && numbers > 0 && !is_surely_heading))
      return header;
    if (!is_title && !is_surely_heading && 2 * numbers >= filled) return header;
    if (!is_title) header = fields;
  }
  detail::fail("it has no rows of numbers");
}

}  // namespace

CsvTable parse_csv(std::string_view bytes, std::optional<std::int64_t> unlabelled_width) {
  const std::string text = detail::as_utf8(bytes);
  const Dialect dialect = guess_dialect(text);
  require(dialect.width > 0, "it has no rows with a class and numbers, split by commas, semicolons or tabs");
  CsvRecords records(text, dialect.delimiter);
  const Fields header = skip_to_data(records, dialect.width);

  const std::size_t width = header.empty() ? dialect.width : filled_width(header);
  const std::size_t first = !header.empty() && header[0].empty() ? 1 : 0;  // pandas's row numbers
  require(std::ranges::count_if(header, is_label_heading) < 2, "two columns are headed 'label'");
  const auto named = static_cast<std::size_t>(std::ranges::find_if(header, is_label_heading) - header.begin());
  const bool is_unlabelled = named == header.size() && unlabelled_width == width - first;
  const std::size_t label_column = is_unlabelled ? width : named < header.size() ? named : first;

  CsvTable table;
  table.note =
      detail::text("{}{}, {}", header.empty() ? "no header" : "a header", first == 1 ? ", row numbers in column 1" : "",
                   is_unlabelled ? "no class column" : detail::text("the class in column {}", label_column + 1));
  for (std::size_t column = first; column < width && !header.empty(); ++column) {
    if (column == label_column)
      table.class_heading = header[column];
    else
      table.headings.push_back(header[column]);
  }
  std::vector<float> features;
  NumberReader numbers(dialect.delimiter);
  do {
    const Fields& fields = records.fields();
    require(fields.size() >= width && filled_width(fields) <= width,
            "line {} has {} fields, but the table has {} columns", records.line(), filled_width(fields), width);
    for (std::size_t column = first; column < width; ++column) {
      if (column != label_column) features.push_back(numbers.read(fields[column], records.line(), column));
    }
    if (!is_unlabelled) table.labels.push_back(fields[label_column]);
    table.lines.push_back(records.line());
  } while (records.next());
  require(!features.empty(), "it has no column of features");
  table.features =
      TensorData::from(features, {std::ssize(table.lines), std::ssize(features) / std::ssize(table.lines)});
  return table;
}

CsvTable read_csv(const std::string& path, std::optional<std::int64_t> unlabelled_width) {
  const std::string bytes = io::read_file(path);
  return detail::in_context(path, [&] { return parse_csv(bytes, unlabelled_width); });
}

}  // namespace kiln::data
