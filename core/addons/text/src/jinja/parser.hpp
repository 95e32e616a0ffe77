#pragma once

#include "value.hpp"

namespace kiln::detail::jinja {

struct Expression {
  enum class Kind : std::uint8_t {
    literal,      ///< `value`
    variable,     ///< `name`
    list,         ///< Of the operands.
    tuple,        ///< Likewise.
    dict,         ///< Keys and values in turn.
    attribute,    ///< operand.`name`
    item,         ///< owner, key
    slice,        ///< sequence, start, stop, step
    call,         ///< function, arguments
    filter,       ///< value, arguments; of the filter `name`
    test,         ///< Likewise.
    negation,     ///< `not`
    binary,       ///< Two operands of the operator `name`.
    conditional,  ///< condition, if true, if false
  };

  Kind kind = Kind::literal;
  std::string name = {};
  std::vector<Expression> operands = {};
  Value value = {};
  /// For an argument that is given by name.
  std::string keyword = {};
  int depth = 0;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : std::uint8_t {
    print,       ///< Its expression.
    branch,      ///< A block for each condition, and perhaps one for `else`.
    loop,        ///< The targets in `names`; the sequence and a condition; the body and the block for `else`.
    set,         ///< The targets in `names`, and the value.
    set_member,  ///< The namespace and its member in `names`, and the value.
    capture,     ///< Evaluates its second block with the text of the first in the variable `captured_name`.
    macro,       ///< Its name and its parameters in `names`, a default for each of those, and the body.
    break_loop,
    continue_loop,
  };

  Kind kind = Kind::print;
  int line = 0;
  std::vector<std::string> names = {};
  std::vector<Expression> expressions = {};
  std::vector<Block> blocks = {};
};

/// No template can spell this name.
inline constexpr std::string_view captured_name = "<captured>";

Block parse(std::string_view source);

}  // namespace kiln::detail::jinja
