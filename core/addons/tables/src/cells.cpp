#include "cells.hpp"

#include <unicode/normalizer2.h>

#include <algorithm>

#include "kiln/base/text.hpp"

namespace kiln::detail::tables {
namespace {

bool is_one_of_words(std::string_view cell, std::initializer_list<std::string_view> words) {
  const auto matches = [](unsigned char letter, char lower) { return std::tolower(letter) == lower; };
  return std::ranges::any_of(words, [&](std::string_view word) { return std::ranges::equal(cell, word, matches); });
}

}  // namespace

std::string_view trimmed(std::string_view cell) {
  constexpr std::array<std::string_view, 4> spaces{" ", "\t", "\u00A0", "\uFEFF"};
  for (std::size_t before = 0; cell.size() != before;) {
    before = cell.size();
    for (const std::string_view space : spaces) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

std::string folded(std::string_view name) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* folding = icu::Normalizer2::getNFKCCasefoldInstance(status);
  std::string result;
  return folding->normalize(icu::UnicodeString::fromUTF8(name), status).toUTF8String(result);
}

std::size_t filled_width(const Fields& fields) {
  std::size_t width = fields.size();
  while (width > 0 && trimmed(fields[width - 1]).empty()) --width;
  return width;
}

bool is_missing_word(std::string_view cell) {
  return is_one_of_words(trimmed(cell), {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"});
}

bool is_missing(std::string_view cell) {
  return is_missing_word(cell) || is_one_of_words(trimmed(cell), {"none", "-", "."});
}

bool is_sentence(std::string_view cell) {
  constexpr int fewest_words = 8;
  int words = 0;
  bool is_in_word = false;
  for (const unsigned char byte : cell) {
    if (!std::exchange(is_in_word, std::isspace(byte) == 0) && is_in_word) ++words;
  }
  return words >= fewest_words;
}

std::string listed(const Fields& names) {
  constexpr std::size_t most_shown = 25;
  std::string list;
  for (const std::string& name : std::span(names).first(std::min(most_shown, names.size())))
    list += text("{}'{:.40}'", list.empty() ? "" : ", ", name);
  return names.size() > most_shown ? text("{} and {} more", list, names.size() - most_shown) : list;
}

std::string listed(const Columns& columns) {
  Fields names;
  for (const Column* column : columns) names.push_back(column->name);
  return listed(names);
}

std::string place_of(const Table& table, const Column& column, std::int64_t row) {
  return text("{}: line {}, '{:.40}'", table.file, table.lines[row], column.name);
}

}  // namespace kiln::detail::tables
