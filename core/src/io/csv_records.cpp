#include "kiln/io/csv_records.hpp"

#include <algorithm>

#include "kiln/base/error.hpp"

namespace kiln::detail {

bool CsvRecords::next() {
  while (!rest_.empty()) {
    const bool is_quoted = rest_.starts_with('"');
    read_record();
    if (!trims_ && is_quoted && fields_.size() == 1) return true;
    if (std::ranges::any_of(fields_, [](const std::string& field) { return !field.empty(); })) return true;
  }
  return false;
}

void CsvRecords::read_record() {
  fields_.clear();
  line_ = next_line_;
  for (char end = delimiter_; end == delimiter_;) {
    std::string& field = fields_.emplace_back();
    while (trims_ && (rest_.starts_with(' ') || (delimiter_ == ' ' && rest_.starts_with('\t')))) rest_.remove_prefix(1);
    const bool is_quoted = rest_.starts_with('"');
    if (is_quoted) read_quoted(field);
    const auto length = static_cast<std::size_t>(
        std::ranges::find_if(
            rest_,
            [&](char c) { return c == delimiter_ || c == '\n' || c == '\r' || (c == '\t' && delimiter_ == ' '); }) -
        rest_.begin());
    const std::string_view bare =
        trims_ || is_quoted ? trimmed_field(rest_.substr(0, length)) : rest_.substr(0, length);
    require(trims_ || !is_quoted || bare.empty(),
            "line {}: text follows a closing quote; put the whole field in quotes, and double the quotes inside it",
            line_);
    field += bare;
    end = length < rest_.size() ? rest_[length] : '\n';
    if (end == '\t') end = delimiter_;
    rest_.remove_prefix(std::min(length + 1, rest_.size()));
    if (end == '\r' && rest_.starts_with('\n')) rest_.remove_prefix(1);
  }
  if (delimiter_ == ' ' && fields_.back().empty()) fields_.pop_back();
  ++next_line_;
}

void CsvRecords::read_quoted(std::string& field) {
  while (true) {
    const std::size_t close = rest_.find('"', 1);
    require(close != std::string_view::npos, "line {}: a quote is never closed", line_);
    field += rest_.substr(1, close - 1);
    rest_.remove_prefix(close + 1);
    if (!rest_.starts_with('"')) break;
    field += '"';
  }
  next_line_ += std::ranges::count(field, '\n');
  if (trims_) field = std::string(trimmed_field(field));
}

std::size_t filled_width(const std::vector<std::string>& fields) {
  return static_cast<std::size_t>(
      std::find_if(fields.rbegin(), fields.rend(), [](const auto& f) { return !f.empty(); }).base() - fields.begin());
}

std::string_view trimmed_field(std::string_view field) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
  while (!field.empty() && (is_space(field.front()) || field.starts_with(no_break_space)))
    field.remove_prefix(is_space(field.front()) ? 1 : 2);
  while (!field.empty() && (is_space(field.back()) || field.ends_with(no_break_space)))
    field.remove_suffix(is_space(field.back()) ? 1 : 2);
  return field;
}

}  // namespace kiln::detail
