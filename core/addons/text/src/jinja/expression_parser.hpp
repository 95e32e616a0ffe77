#pragma once

#include "lexer.hpp"
#include "parser.hpp"

namespace kiln::detail::jinja {

/// Goes through a template's tokens, and reads the expressions among them with Jinja's precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  Token take();
  /// Whether that token is this symbol or name.
  bool sees(std::string_view word, std::size_t ahead = 0) const;
  bool skip(std::string_view word);
  void expect(std::string_view word);
  std::string name();

  /// With `if` and `else`.
  Expression expression();
  /// The same, or several with commas between them.
  Expression expression_or_tuple();
  /// Without `if`, which has another meaning after a loop's sequence.
  Expression disjunction();
  /// The filter whose name is next, and any after it, applied to `value`.
  Expression filters_of(Expression value);

  /// Counts one level of recursion while it lives.
  class Nested {
   public:
    explicit Nested(ExpressionParser& parser);
    ~Nested() { --parser_.nesting_; }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;

   private:
    ExpressionParser& parser_;
  };

 private:
  using Operand = Expression (ExpressionParser::*)();

  Expression chain_of(std::initializer_list<std::string_view> symbols, Operand operand);
  Expression conjunction() { return chain_of({"and"}, &ExpressionParser::negation); }
  Expression negation();
  Expression comparison();
  Expression sum() { return chain_of({"+", "-"}, &ExpressionParser::concatenation); }
  Expression concatenation() { return chain_of({"~"}, &ExpressionParser::product); }
  Expression product() { return chain_of({"*", "/", "//", "%"}, &ExpressionParser::power); }
  Expression power() { return chain_of({"**"}, &ExpressionParser::with_filters_and_tests); }
  Expression with_filters_and_tests();
  Expression test_of(Expression value);
  Expression with_sign();
  Expression with_postfixes(Expression value);
  Expression subscript_of(Expression owner);
  Expression primary();
  Expression in_parentheses();
  /// Reads items up to `closing`, with commas between them.
  void for_each_item(std::string_view closing, const std::function<void()>& read_item);
  /// `first`, and the arguments in parentheses if they are next.
  std::vector<Expression> with_arguments(Expression first);

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace kiln::detail::jinja
