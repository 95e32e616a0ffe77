#include "formula.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace kiln::detail::pt2 {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// Throws an `Error` at anything that it does not know.
class FormulaParser {
 public:
  explicit FormulaParser(std::string_view text) : rest_(text) {}

  SizeFormula whole() {
    SizeFormula formula = at_level(0);
    expect_that(rest_.empty());
    return formula;
  }

 private:
  static void expect_that(bool holds) { require(holds, "it is no formula"); }

  static SizeFormula call(std::string_view function, std::vector<SizeFormula> operands) {
    expect_that(NumberFunction::called(function) != nullptr);
    return {NumberFunction::called(function), std::move(operands)};
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    const bool goes_on = rest_.size() > token.size() && is_word_character(rest_[token.size()]);
    if (goes_on && is_word_character(token.back())) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view take_while(bool (*holds)(char)) {
    skip_spaces();
    const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, holds));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// Operators bind more tightly from level to level.
  SizeFormula at_level(std::size_t level) {
    static const std::vector<std::vector<std::string_view>> levels{
        {"or"}, {"and"}, {"==", "!=", "<=", ">=", "<", ">"}, {"+", "-"}, {"*", "//", "/", "%"}};
    constexpr std::size_t of_comparisons = 2;
    if (level == levels.size()) return factor();
    if (level == of_comparisons && take("not")) return call("not", {at_level(level)});
    SizeFormula left = at_level(level + 1);
    for (std::size_t count = 0;; ++count) {
      const auto found = std::ranges::find_if(levels[level], [&](std::string_view token) { return take(token); });
      if (found == levels[level].end()) return left;
      SizeFormula right = at_level(level + 1);
      // A chain such as 2 <= n <= 9 compares neighbours.
      if (level == of_comparisons && count > 0) {
        // Each link copies its middle operand, so nested ones would double the formula again and again.
        constexpr int most_links = 4;
        expect_that(++links_ <= most_links);
        const SizeFormula& last = count == 1 ? left : left.operands[1];
        left = call("and", {left, call(*found, {last.operands[1], std::move(right)})});
      } else {
        left = call(*found, {std::move(left), std::move(right)});
      }
    }
  }

  SizeFormula factor() {
    if (take("-")) return call("neg", {factor()});
    SizeFormula base = atom();
    return take("**") ? call("**", {std::move(base), factor()}) : base;
  }

  SizeFormula number() {
    const std::string_view digits = take_while([](char c) { return is_word_character(c) || c == '.'; });
    const auto read = [&](auto value) {
      const char* const last = std::to_address(digits.end());
      const auto [end, error] = std::from_chars(std::to_address(digits.begin()), last, value);
      expect_that(error == std::errc() && end == last);
      return SizeFormula{.number = value};
    };
    return digits.find('.') == digits.npos ? read(std::int64_t{0}) : read(0.0);
  }

  /// `L['d']['y'][0].size()[1]` is a size of the input that the graph calls d_y_0.
  SizeFormula source() {
    std::string input;
    while (!take(".size()")) {
      const bool is_key = take("[");
      if (!is_key && !take(".")) return {.name = input};
      const bool is_quoted = is_key && take("'");
      input += input.empty() ? "" : "_";
      for (const char c : take_while(is_word_character)) input += static_cast<char>(std::tolower(c));
      expect_that((!is_quoted || take("'")) && (!is_key || take("]")));
    }
    expect_that(take("["));
    const SymInt axis = as_size(number().number);
    expect_that(take("]"));
    return {.name = SizeFormula::name_of_size(input, static_cast<std::size_t>(axis))};
  }

  SizeFormula atom() {
    if (take("(")) {
      SizeFormula inner = at_level(0);
      expect_that(take(")"));
      return inner;
    }
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0])) != 0) return number();
    if (take("L")) return source();
    if (take("Symbol")) {
      expect_that(take("('"));
      SizeFormula symbol{.name = std::string(take_while(is_word_character))};
      take_while([](char c) { return c != ')'; });  // what SymPy assumes of it
      expect_that(take(")") && !symbol.name.empty());
      return symbol;
    }
    std::string_view word = take_while(is_word_character);
    while (take(".")) word = take_while(is_word_character);  // as in math.floor
    expect_that(!word.empty());
    if (word == "True" || word == "False") return {.number = word == "True"};
    if (!take("(")) return {.name = std::string(word)};
    std::vector<SizeFormula> operands{at_level(0)};
    while (take(",")) operands.push_back(at_level(0));
    expect_that(take(")"));
    return call(word, std::move(operands));
  }

  std::string_view rest_;
  int links_ = 0;
};

}  // namespace

std::optional<SizeFormula> SizeFormula::parse(std::string_view text) {
  // These bound the time that it takes, and how deep the parser calls itself.
  constexpr std::size_t longest = 2000;
  constexpr std::ptrdiff_t most_nesting = 200;
  const auto nests = [](char c) { return c == '(' || c == '-' || c == '<' || c == '>' || c == '='; };
  if (text.size() > longest || std::ranges::count_if(text, nests) > most_nesting) return std::nullopt;
  try {
    return FormulaParser(text).whole();
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string SizeFormula::name_of_size(std::string_view input, std::size_t axis) { return text("{}[{}]", input, axis); }

std::set<std::string> SizeFormula::names() const {
  std::set<std::string> all;
  if (!name.empty()) all.insert(name);
  for (const SizeFormula& operand : operands) all.merge(operand.names());
  return all;
}

Scalar SizeFormula::evaluate(const Known& known) const {
  if (function == nullptr) return name.empty() ? number : known.at(name);
  std::vector<Scalar> values;
  values.reserve(operands.size());
  for (const SizeFormula& operand : operands) values.push_back(operand.evaluate(known));
  return (*function)(std::move(values));
}

}  // namespace kiln::detail::pt2
