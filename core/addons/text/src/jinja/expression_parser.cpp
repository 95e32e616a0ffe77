#include "expression_parser.hpp"

#include <algorithm>
#include <charconv>

#include "kiln/base/named_enum.hpp"

namespace kiln::detail::jinja {
namespace {

using Form = Expression::Kind;

Expression node_of(Form kind, std::string name, std::vector<Expression> operands) {
  int depth = 0;
  for (const Expression& operand : operands) depth = std::max(depth, operand.depth + 1);
  require(depth <= limits::nesting, "an expression nests more than {} deep", limits::nesting);
  return {.kind = kind, .name = std::move(name), .operands = std::move(operands), .depth = depth};
}

/// A list in braces would copy the operands, with all that they hold.
template <std::same_as<Expression>... Operand>
Expression node(Form kind, std::string name, Operand... operands) {
  std::vector<Expression> all;
  (all.push_back(std::move(operands)), ...);
  return node_of(kind, std::move(name), std::move(all));
}

Expression constant(Value value) { return {.value = std::move(value)}; }

template <class Number>
Expression number_literal(const std::string& digits) {
  Number number = 0;
  const std::errc error = std::from_chars(digits.data(), digits.data() + digits.size(), number).ec;
  require(error == std::errc(), "the number {:.40} is too large", digits);
  return constant(number);
}

}  // namespace

ExpressionParser::Nested::Nested(ExpressionParser& parser) : parser_(parser) {
  require(++parser_.nesting_ <= limits::nesting, "it nests more than {} deep", limits::nesting);
}

Token ExpressionParser::take() {
  require(peek().kind != Token::Kind::end, "it ends too early");
  return tokens_[next_++];
}

bool ExpressionParser::sees(std::string_view word, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::symbol || token.kind == Token::Kind::name) && token.text == word;
}

bool ExpressionParser::skip(std::string_view word) {
  if (!sees(word)) return false;
  ++next_;
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!skip(word)) fail("'{}' is expected, not '{:.40}'", word, peek().text);
}

std::string ExpressionParser::name() {
  require(peek().kind == Token::Kind::name, "a name is expected, not '{:.40}'", peek().text);
  return take().text;
}

Expression ExpressionParser::expression_or_tuple() {
  Expression first = expression();
  if (!sees(",")) return first;
  std::vector<Expression> items;
  items.push_back(std::move(first));
  while (skip(",") && !sees(")") && !sees("}}") && !sees("%}")) items.push_back(expression());
  return node_of(Form::tuple, "", std::move(items));
}

Expression ExpressionParser::expression() {
  const Nested nested(*this);
  Expression result = disjunction();
  while (skip("if")) {
    Expression condition = disjunction();
    Expression otherwise = skip("else") ? expression() : constant(Undefined{"an if without else"});
    result = node(Form::conditional, "", std::move(condition), std::move(result), std::move(otherwise));
  }
  return result;
}

Expression ExpressionParser::disjunction() { return chain_of({"or"}, &ExpressionParser::conjunction); }

Expression ExpressionParser::chain_of(std::initializer_list<std::string_view> symbols, Operand operand) {
  Expression result = (this->*operand)();
  while (std::ranges::any_of(symbols, [&](std::string_view symbol) { return sees(symbol); })) {
    const std::string symbol = take().text;
    result = node(Form::binary, symbol, std::move(result), (this->*operand)());
  }
  return result;
}

Expression ExpressionParser::negation() {
  if (!skip("not")) return comparison();
  const Nested nested(*this);
  return node(Form::negation, "", negation());
}

Expression ExpressionParser::comparison() {
  const auto next_symbol = [&]() -> std::string {
    if (sees("not") && sees("in", 1)) {
      next_ += 2;
      return "not in";
    }
    const auto symbols = names("==", "!=", "<", "<=", ">", ">=", "in");
    return std::ranges::any_of(symbols, [&](std::string_view symbol) { return sees(symbol); }) ? take().text : "";
  };
  Expression result = sum();
  std::string symbol = next_symbol();
  if (symbol.empty()) return result;
  result = node(Form::binary, symbol, std::move(result), sum());
  symbol = next_symbol();
  if (symbol.empty()) return result;
  // `a < b < c` is `a < b and b < c`. Only a plain `b` is copied, since copies of copies would grow without bound.
  Expression middle = result.operands[1];
  require(middle.depth <= 1, "Kiln does not implement a chain of comparisons around a formula");
  return node(Form::binary, "and", std::move(result), node(Form::binary, symbol, std::move(middle), sum()));
}

Expression ExpressionParser::with_filters_and_tests() {
  Expression result = with_sign();
  while (sees("|") || sees("is"))
    result = take().text == "|" ? filters_of(std::move(result)) : test_of(std::move(result));
  return result;
}

Expression ExpressionParser::filters_of(Expression value) {
  do {
    std::string filter_name = name();
    value = node_of(Form::filter, std::move(filter_name), with_arguments(std::move(value)));
  } while (skip("|"));
  return value;
}

Expression ExpressionParser::test_of(Expression value) {
  const bool is_negated = skip("not");
  std::string test_name = name();
  // One argument needs no parentheses, as in `is divisibleby 3`.
  const bool starts_value = peek().kind != Token::Kind::symbol || sees("[") || sees("{");
  const bool has_bare_argument = starts_value && !sees("else") && !sees("or") && !sees("and");
  std::vector<Expression> operands = with_arguments(std::move(value));
  if (has_bare_argument) operands.push_back(with_postfixes(primary()));
  Expression result = node_of(Form::test, std::move(test_name), std::move(operands));
  return is_negated ? node(Form::negation, "", std::move(result)) : std::move(result);
}

Expression ExpressionParser::with_sign() {
  if (!sees("-") && !sees("+")) return with_postfixes(primary());
  const Nested nested(*this);
  const std::string sign = take().text;
  return node(Form::binary, sign, constant(std::int64_t{0}), with_sign());
}

Expression ExpressionParser::with_postfixes(Expression value) {
  while (true) {
    if (sees("(")) {
      value = node_of(Form::call, "", with_arguments(std::move(value)));
    } else if (skip("[")) {
      value = subscript_of(std::move(value));
    } else if (!skip(".")) {
      return value;
    } else if (peek().kind == Token::Kind::number) {
      value = node(Form::item, "", std::move(value), primary());
    } else {
      value = node(Form::attribute, name(), std::move(value));
    }
  }
}

Expression ExpressionParser::subscript_of(Expression owner) {
  const auto bound = [&] { return sees(":") || sees("]") ? constant(None()) : expression(); };
  Expression start = bound();
  if (skip("]")) return node(Form::item, "", std::move(owner), std::move(start));
  expect(":");
  Expression stop = bound();
  Expression step = skip(":") ? bound() : constant(None());
  expect("]");
  return node(Form::slice, "", std::move(owner), std::move(start), std::move(stop), std::move(step));
}

Expression ExpressionParser::primary() {
  if (skip("true") || skip("True")) return constant(true);
  if (skip("false") || skip("False")) return constant(false);
  if (skip("none") || skip("None")) return constant(None());
  if (skip("(")) return in_parentheses();
  std::vector<Expression> items;
  if (skip("[")) {
    for_each_item("]", [&] { items.push_back(expression()); });
    return node_of(Form::list, "", std::move(items));
  }
  if (skip("{")) {
    for_each_item("}", [&] {
      items.push_back(expression());
      expect(":");
      items.push_back(expression());
    });
    return node_of(Form::dict, "", std::move(items));
  }
  Token token = take();
  if (token.kind == Token::Kind::name) return node(Form::variable, token.text);
  if (token.kind == Token::Kind::number) {
    const bool is_whole = token.text.find_first_of(".eE") == std::string::npos;
    return is_whole ? number_literal<std::int64_t>(token.text) : number_literal<double>(token.text);
  }
  require(token.kind == Token::Kind::string, "a value is expected, not '{:.40}'", token.text);
  while (peek().kind == Token::Kind::string) token.text += take().text;
  return constant(token.text);
}

Expression ExpressionParser::in_parentheses() {
  Expression inside = sees(")") ? node(Form::tuple, "") : expression_or_tuple();
  expect(")");
  return inside;
}

void ExpressionParser::for_each_item(std::string_view closing, const std::function<void()>& read_item) {
  while (!skip(closing)) {
    read_item();
    if (!sees(closing)) expect(",");
  }
}

std::vector<Expression> ExpressionParser::with_arguments(Expression first) {
  std::vector<Expression> operands;
  operands.push_back(std::move(first));
  if (!skip("(")) return operands;
  for_each_item(")", [&] {
    std::string keyword;
    if (sees("=", 1)) {
      keyword = name();
      expect("=");
    } else if (skip("**")) {
      keyword = "**";
    } else if (skip("*")) {
      keyword = "*";
    }
    operands.push_back(expression());
    operands.back().keyword = std::move(keyword);
  });
  return operands;
}

}  // namespace kiln::detail::jinja
