// A template's tags. expression_parser.cpp reads what is inside them.

#include "parser.hpp"

#include <algorithm>

#include "expression_parser.hpp"

namespace kiln::detail::jinja {
namespace {

class TagParser {
 public:
  explicit TagParser(std::string_view source) : tokens_(tokens_of(source)) {}

  Block run() {
    try {
      return block_until({});
    } catch (const Error& error) {
      fail("line {}: {}", tokens_.peek().line, error.what());
    }
  }

 private:
  using Kind = Statement::Kind;

  /// Stops before the name of the first tag among `ends`, or without any at the template's end.
  Block block_until(const std::vector<std::string_view>& ends) {
    const ExpressionParser::Nested nested(tokens_);
    Block block;
    while (tokens_.peek().kind != Token::Kind::end) {
      const Token token = tokens_.take();
      Statement statement{.line = token.line};
      if (token.kind == Token::Kind::data) {
        statement.expressions.push_back({.value = token.text});
      } else if (token.text == "{{") {
        statement.expressions.push_back(tokens_.expression_or_tuple());
        tokens_.expect("}}");
      } else if (std::ranges::count(ends, tokens_.peek().text) > 0) {
        return block;
      } else {
        read_tag(tokens_.name(), statement);
        tokens_.expect("%}");
      }
      block.push_back(std::move(statement));
    }
    if (!ends.empty()) fail("the tag '{}' is missing", ends.back());
    return block;
  }

  /// Reads the end of the present tag and a block after it, and returns the name of the tag that ends that.
  std::string add_block(Statement& statement, const std::vector<std::string_view>& ends) {
    tokens_.expect("%}");
    statement.blocks.push_back(block_until(ends));
    return tokens_.name();
  }

  void read_tag(const std::string& name, Statement& statement) {
    if (name == "if") return read_branches(statement);
    if (name == "for") return read_loop(statement);
    if (name == "set") return read_assignment(statement);
    if (name == "macro") return read_macro(statement);
    // transformers marks the assistant's words with `generation`, which changes no text.
    if (name == "generation") return read_capture(statement, Kind::print, captured(), "endgeneration");
    if (name == "filter") return read_capture(statement, Kind::print, tokens_.filters_of(captured()), "endfilter");
    require(!name.starts_with("end") && name != "else" && name != "elif", "the tag '{:.40}' is unexpected", name);
    require(name == "break" || name == "continue", "Kiln does not implement the tag '{:.40}'", name);
    require(is_in_loop_, "'{}' is outside a loop", name);
    statement.kind = name == "break" ? Kind::break_loop : Kind::continue_loop;
  }

  void read_branches(Statement& statement) {
    statement.kind = Kind::branch;
    std::string next = "elif";
    while (next == "elif") {
      statement.expressions.push_back(tokens_.disjunction());
      next = add_block(statement, {"elif", "else", "endif"});
    }
    if (next == "else") add_block(statement, {"endif"});
  }

  std::vector<std::string> targets() {
    const bool has_parentheses = tokens_.skip("(");
    std::vector<std::string> names{tokens_.name()};
    while (tokens_.skip(",")) names.push_back(tokens_.name());
    if (has_parentheses) tokens_.expect(")");
    return names;
  }

  void read_loop(Statement& statement) {
    statement.kind = Kind::loop;
    statement.names = targets();
    tokens_.expect("in");
    statement.expressions.push_back(tokens_.disjunction());
    statement.expressions.push_back(tokens_.skip("if") ? tokens_.expression() : Expression{.value = true});
    require(!tokens_.sees("recursive"), "Kiln does not implement a recursive loop");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    const std::string next = add_block(statement, {"else", "endfor"});
    is_in_loop_ = was_in_loop;
    if (next == "else") add_block(statement, {"endfor"});
  }

  void read_assignment(Statement& statement) {
    statement.names = targets();
    const bool is_member = statement.names.size() == 1 && tokens_.skip(".");
    if (is_member) statement.names.push_back(tokens_.name());
    statement.kind = is_member ? Kind::set_member : Kind::set;
    if (tokens_.skip("="))
      statement.expressions.push_back(tokens_.expression_or_tuple());
    else
      read_capture(statement, statement.kind, tokens_.skip("|") ? tokens_.filters_of(captured()) : captured(),
                   "endset");
  }

  void read_macro(Statement& statement) {
    statement.kind = Kind::macro;
    statement.names.push_back(tokens_.name());
    tokens_.expect("(");
    while (!tokens_.skip(")")) {
      const std::string& parameter = statement.names.emplace_back(tokens_.name());
      statement.expressions.push_back(tokens_.skip("=") ? tokens_.expression()
                                                        : Expression{.value = Undefined{parameter}});
      if (!tokens_.sees(")")) tokens_.expect(",");
    }
    add_block_outside_loop(statement, "endmacro");
  }

  static Expression captured() { return {.kind = Expression::Kind::variable, .name = std::string(captured_name)}; }

  /// A block whose text is not printed, but becomes the `value` of a statement of that `kind`.
  void read_capture(Statement& statement, Kind kind, Expression value, std::string_view end) {
    Statement use{.kind = kind, .line = statement.line, .names = std::exchange(statement.names, {})};
    use.expressions.push_back(std::move(value));
    statement.kind = Kind::capture;
    // transformers' `generation` is a macro inside, so no loop can be left from there.
    if (end == "endgeneration")
      add_block_outside_loop(statement, end);
    else
      add_block(statement, {end});
    statement.blocks.emplace_back().push_back(std::move(use));
  }

  void add_block_outside_loop(Statement& statement, std::string_view end) {
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    add_block(statement, {end});
    is_in_loop_ = was_in_loop;
  }

  ExpressionParser tokens_;
  bool is_in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) { return TagParser(source).run(); }

}  // namespace kiln::detail::jinja
