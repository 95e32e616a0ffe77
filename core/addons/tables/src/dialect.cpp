#include "dialect.hpp"

#include <algorithm>
#include <map>

#include "numbers.hpp"

namespace kiln::detail::tables {
namespace {

constexpr std::size_t npos = std::string_view::npos;

/// How well a delimiter splits the first records. The first member counts most.
struct Fit {
  /// The share of the records that have the usual number of fields.
  double evenness = 0;
  /// The share of the fields that are numbers. A decimal comma splits evenly too, but leaves fewer.
  double numbers = 0;

  bool has_mostly_numbers() const { return numbers >= 0.5; }
  /// But for a title or a footnote.
  bool is_nearly_all_even() const { return evenness > 0.9; }
  auto operator<=>(const Fit&) const = default;
};

Fit fit_of(const std::vector<Record>& records) {
  const std::size_t usual = commonest(records, field_count);
  const std::size_t filled = commonest(records, filled_width);
  if (usual < 2) return {};
  double even = 0;
  double numbers = 0;
  double fields = 0;
  for (const Record& record : records) {
    even += record.fields.size() == usual || (filled > 1 && filled_width(record.fields) == filled) ? 1 : 0;
    numbers += static_cast<double>(std::ranges::count_if(record.fields, is_any_number));
    fields += static_cast<double>(filled_width(record.fields));
  }
  return {even / static_cast<double>(records.size()), numbers / fields};
}

}  // namespace

Records::Records(std::string_view text, const Dialect& dialect)
    : text_(text),
      delimiter_(dialect.delimiter),
      at_(dialect.start),
      next_line_(1 + std::ranges::count(text.substr(0, dialect.start), '\n')) {}

bool Records::next() {
  if (at_ >= text_.size()) return false;
  record_.fields.clear();
  record_.line = next_line_++;
  for (bool has_more = true; has_more; ++at_) {
    while (delimiter_ == ' ' && at_ < text_.size() && is_delimiter(text_[at_])) ++at_;
    std::string& field = record_.fields.emplace_back();
    if (!read_quoted(field)) {
      const std::size_t first = at_;
      while (!ends_field(at_)) ++at_;
      field = text_.substr(first, at_ - first);
    }
    has_more = at_ < text_.size() && text_[at_] != '\n';
  }
  if (delimiter_ == ' ' && record_.fields.back().empty()) record_.fields.pop_back();
  if (record_.fields.size() > 1) last_width_ = record_.fields.size();
  return true;
}

std::size_t Records::fields_in_line(std::size_t at) const {
  const std::size_t first = text_.rfind('\n', at) + 1;
  return static_cast<std::size_t>(std::ranges::count(text_.substr(first, text_.find('\n', at) - first), delimiter_)) +
         1;
}

bool Records::read_quoted(std::string& field) {
  const std::size_t open = text_.find_first_not_of(' ', at_);
  if (open == npos || text_[open] != '"') return false;
  std::size_t close = text_.find('"', open + 1);
  while (close != npos && text_.substr(close, 2) == "\"\"") close = text_.find('"', close + 2);
  std::size_t end = close == npos ? text_.size() : close + 1;
  while (!ends_field(end) && text_[end] == ' ') ++end;
  const bool is_closed = close != npos && ends_field(end);
  const std::string_view inside = text_.substr(open + 1, std::min(close, text_.size()) - open - 1);

  // Many programs write tabs and never quote. Their quotes show by joining lines that are whole rows already.
  const bool is_tsv = delimiter_ == '\t';
  if (is_tsv && is_closed && inside.find('\n') != npos) {
    const std::size_t next_line = std::min(text_.find('\n', close), text_.size() - 1) + 1;
    const std::size_t width = last_width_ > 0 ? last_width_ : fields_in_line(next_line);
    if (width > 1 && fields_in_line(open) == width && fields_in_line(close) == width) return false;
  }
  if (!is_closed) {
    if (is_tsv || (close != npos && inside.find(delimiter_) == npos && inside.find('\n') == npos)) return false;
    require(close != npos, "line {}: a quote is never closed", record_.line);
    fail("line {}: text follows a closing quote; put the whole field in quotes, and double the quotes inside it",
         record_.line);
  }
  for (std::size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) field += inside[i];
  next_line_ += std::ranges::count(inside, '\n');
  at_ = end;
  return true;
}

std::vector<Record> first_records(std::string_view text, const Dialect& dialect) {
  constexpr std::size_t enough = 200;
  std::vector<Record> sample;
  try {
    for (Records records(text, dialect); sample.size() < enough && records.next();) {
      if (filled_width(records.current().fields) == 0) {
        if (!sample.empty()) sample.back().precedes_empty_row = true;
        continue;
      }
      for (std::string& field : sample.emplace_back(records.current()).fields) field = std::string(trimmed(field));
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reading the rows reports it, if the delimiter is this one
  }
  return sample;
}

std::size_t commonest(const std::vector<Record>& records, std::size_t (*measure)(const Fields&)) {
  std::map<std::size_t, int> counts{{0, 0}};
  for (const Record& record : records) ++counts[measure(record.fields)];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return std::pair(entry.second, entry.first); })
      ->first;
}

Dialect find_dialect(std::string_view text, const Fields& wanted_headings) {
  if (text.starts_with("sep=") && text.find('\n') == 5) return {text[4], 6, true};
  Dialect dialect{.delimiter = '\n'};
  const std::vector<Record> lines = first_records(text, dialect);
  const auto is_first_line = [&](const std::string& heading) { return folded(heading) == folded(lines[0].fields[0]); };
  if (!lines.empty() && std::ranges::any_of(wanted_headings, is_first_line)) return dialect;
  const bool is_arff = text.find("\n@attribute") != npos || text.find("\n@ATTRIBUTE") != npos;
  const std::size_t data_line = is_arff ? std::min(text.find("\n@data"), text.find("\n@DATA")) : npos;
  if (data_line != npos) dialect.start = std::min(text.find('\n', data_line + 1), text.size());

  Fit best;
  dialect.delimiter = ',';
  for (const char delimiter : {'\t', ';', ',', '|', ' '}) {
    const std::vector<Record> records = first_records(text, {delimiter, dialect.start});
    const Fit fit = fit_of(records);
    // Prose has spaces too, so those part only numbers.
    if (fit <= best || (delimiter == ' ' && !fit.has_mostly_numbers())) continue;
    best = fit;
    dialect.delimiter = delimiter;
    // An open quote in prose ends the sample early.
    const bool is_whole_sample = records.size() > std::max<std::size_t>(1, lines.size() / 2);
    dialect.is_evident = fit.has_mostly_numbers() || (fit.is_nearly_all_even() && is_whole_sample);
  }
  return dialect;
}

}  // namespace kiln::detail::tables
