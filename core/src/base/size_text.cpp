// Formulas and conditions as text, for graph files and messages.

#include <algorithm>
#include <cctype>
#include <charconv>

#include "formula.hpp"

namespace kiln::detail {
namespace {

constexpr std::array<std::string_view, 4> relation_signs{"==", "!=", ">=", "<="};
constexpr std::array<std::pair<std::string_view, SizeOp>, 3> size_functions{
    {{"min", SizeOp::min}, {"max", SizeOp::max}, {"broadcast", SizeOp::broadcast}}};

bool is_name_letter(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

}  // namespace

bool OpenSizes::is_name(std::string_view text) {
  // A graph file has "nan" and "inf" as numbers.
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, is_name_letter) && text != "nan" && text != "inf";
}

std::string OpenSizes::text_of(const Formula& formula) const {
  std::string sum;
  for (auto term = formula.rbegin(); term != formula.rend(); ++term) {
    const auto& [factors, coefficient] = *term;
    std::string digits = std::to_string(coefficient);
    if (!sum.empty()) sum += coefficient < 0 ? " - " : " + ";
    if (coefficient < 0) digits.erase(0, 1);
    if (coefficient < 0 && sum.empty()) sum = "-";
    std::string product = digits == "1" && !factors.empty() ? "" : digits;
    for (auto factor = factors.rbegin(); factor != factors.rend(); ++factor)
      product += (product.empty() ? "" : " * ") + parts_[*factor].text;
    sum += product;
  }
  const bool is_one_part = formula.size() == 1 && formula.begin()->first.size() == 1 && formula.begin()->second == 1;
  if (is_one_part && sum.starts_with('(')) return sum.substr(1, sum.size() - 2);
  return sum.empty() ? "0" : sum;
}

std::string OpenSizes::text_of(const SizeCondition& condition) const {
  return text("{} {} {}", text_of(condition.size), relation_signs[static_cast<std::size_t>(condition.relation)],
              condition.number);
}

std::string OpenSizes::text_of_part(SizeOp op, const Formula& a, const Formula& b) {
  const auto operand = [&](const Formula& formula) {
    const std::string plain = text_of(formula);
    return std::ranges::all_of(plain, is_name_letter) ? plain : "(" + plain + ")";
  };
  const auto function = std::ranges::find(size_functions, op, [](const auto& entry) { return entry.second; });
  std::string formula = function != size_functions.end()
                            ? text("{}({}, {})", function->first, text_of(a), text_of(b))
                            : text("({} {} {})", operand(a), op == SizeOp::divide ? '/' : '%', operand(b));
  // Spelled out, a formula that uses another twice would double with each step.
  constexpr std::size_t longest = 60;
  if (formula.size() <= longest) return formula;
  std::string name = text("size_{}", parts_.size());
  while (named_.contains(name)) name += '_';
  abbreviations_.emplace_back(name, std::move(formula));
  return name;
}

class OpenSizes::Parser {
 public:
  Parser(OpenSizes& sizes, std::string_view text) : sizes_(sizes), whole_(text), rest_(text) {}

  SymInt sum() {
    SymInt total = product();
    while (true) {
      const bool adds = takes("+");
      if (!adds && !takes("-")) return total;
      total = combined(adds ? SizeOp::add : SizeOp::subtract, total, product());
    }
  }

  Relation relation() {
    for (std::size_t i = 0; i < relation_signs.size(); ++i) {
      if (takes(relation_signs[i])) return static_cast<Relation>(i);
    }
    refuse("one of ==, !=, >= and <=");
  }

  void expect_end() {
    if (!takes("") || !rest_.empty()) refuse("its end");
  }

 private:
  SymInt combined(SizeOp op, SymInt a, SymInt b) {
    sizes_.parsing_left_ -= (std::ssize(sizes_.formula_of(a)) + 1) * (std::ssize(sizes_.formula_of(b)) + 1);
    require(sizes_.parsing_left_ >= 0, "the graph's formulas are too many or too long");
    return combine_sizes(op, a, b);
  }

  SymInt product() {
    SymInt total = factor();
    while (true) {
      SizeOp op = SizeOp::multiply;
      if (takes("/"))
        op = SizeOp::divide;
      else if (takes("%"))
        op = SizeOp::remainder;
      else if (!takes("*"))
        return total;
      total = combined(op, total, factor());
    }
  }

  SymInt factor() {
    constexpr int deepest = 64;
    require(++depth_ <= deepest, "the formula '{:.80}' nests deeper than {} levels", whole_, deepest);
    SymInt value;
    if (takes("-")) {
      value = combined(SizeOp::subtract, 0, factor());
    } else if (takes("(")) {
      value = sum();
      expect(")");
    } else {
      value = word();
    }
    --depth_;
    return value;
  }

  /// A number, a name, or a function with its arguments.
  SymInt word() {
    const std::string_view letters(rest_.begin(), std::ranges::find_if_not(rest_, is_name_letter));
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(letters.data(), letters.data() + letters.size(), number);
    const bool is_number = error == std::errc() && end == letters.data() + letters.size();
    if (!is_number && !is_name(letters)) refuse("a number or a name");
    rest_.remove_prefix(letters.size());
    if (is_number) return number;
    for (const auto& [name, op] : size_functions) {
      if (letters != name || !takes("(")) continue;
      const SymInt a = sum();
      expect(",");
      const SymInt b = sum();
      expect(")");
      return combined(op, a, b);
    }
    const auto found = sizes_.named_.find(letters);
    require(found != sizes_.named_.end(), "there is no open size called '{:.80}'", letters);
    return found->second;
  }

  bool takes(std::string_view sign) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    if (!rest_.starts_with(sign)) return false;
    rest_.remove_prefix(sign.size());
    return true;
  }

  void expect(std::string_view sign) {
    if (!takes(sign)) refuse(text("'{}'", sign));
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail("the formula '{:.80}' has '{:.20}' in the place of {}", whole_, rest_, expected);
  }

  OpenSizes& sizes_;
  std::string_view whole_;
  std::string_view rest_;
  int depth_ = 0;
};

SymInt OpenSizes::parse(std::string_view formula) {
  Parser parser(*this, formula);
  const SymInt size = parser.sum();
  parser.expect_end();
  return size;
}

void OpenSizes::parse_abbreviation(const std::string& name, std::string_view formula) {
  require(is_name(name) && !named_.contains(name), "the name '{:.80}' is not valid, or is taken", name);
  named_.emplace(name, parse(formula));
}

void OpenSizes::parse_condition(std::string_view condition) {
  Parser parser(*this, condition);
  const SymInt a = parser.sum();
  const Relation relation = parser.relation();
  const SymInt b = parser.sum();
  parser.expect_end();
  require(compare(relation, a, b), "the graph takes only sizes with {:.200}, but the left side is {}", condition, a);
}

}  // namespace kiln::detail
