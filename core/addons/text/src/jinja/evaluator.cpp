#include "evaluator.hpp"

#include "filters.hpp"
#include "globals.hpp"
#include "operators.hpp"
#include "printing.hpp"

namespace kiln::detail::jinja {
namespace {

/// The template, each turn of a loop, each call of a macro and each captured block has variables of its own.
struct Scope {
  std::shared_ptr<Scope> outer;
  Variables variables = {};
};
using ScopePointer = std::shared_ptr<Scope>;

ScopePointer scope_within(ScopePointer outer) { return std::make_shared<Scope>(Scope{std::move(outer)}); }

Value variable_in(const ScopePointer& innermost, const std::string& name) {
  for (const Scope* scope = innermost.get(); scope != nullptr; scope = scope->outer.get()) {
    if (const auto found = scope->variables.find(name); found != scope->variables.end()) return found->second;
  }
  return Undefined{name.substr(0, 80)};
}

void assign(const std::vector<std::string>& names, const Value& value, Scope& scope) {
  const Values parts = names.size() == 1 ? Values{value} : value.elements();
  require(parts.size() == names.size(), "{} values do not fit {} names", parts.size(), names.size());
  for (std::size_t i = 0; i < names.size(); ++i) scope.variables[names[i]] = parts[i];
}

void add_argument(const std::string& keyword, const Value& value, Arguments& arguments) {
  if (keyword == "*") {
    std::ranges::copy(value.elements(), std::back_inserter(arguments.positional));
  } else if (keyword == "**") {
    for (const auto& [name, entry] : value.entries()) arguments.named.emplace_back(name.string(), entry);
  } else if (keyword.empty()) {
    arguments.positional.push_back(value);
  } else {
    arguments.named.emplace_back(keyword, value);
  }
}

/// Sets the members of the variable `loop`.
void describe_turn(const Values& items, std::int64_t index, Variables& loop) {
  const std::int64_t length = std::ssize(items);
  loop["index0"] = index;
  loop["index"] = index + 1;
  loop["revindex"] = length - index;
  loop["revindex0"] = length - index - 1;
  loop["length"] = length;
  loop["depth0"] = std::int64_t{0};
  loop["depth"] = std::int64_t{1};
  loop["first"] = index == 0;
  loop["last"] = index + 1 == length;
  loop["previtem"] = index > 0 ? items[index - 1] : Undefined{"previtem"};
  loop["nextitem"] = index + 1 < length ? items[index + 1] : Undefined{"nextitem"};
}

class Evaluator {
 public:
  std::string run(const Block& block, Variables variables) {
    const ScopePointer scope = scope_within(std::make_shared<Scope>(Scope{nullptr, global_functions(namespaces_)}));
    scope->variables = std::move(variables);
    std::string out;
    try {
      execute(block, scope, out);
    } catch (const Error& error) {
      fail("line {}: {}", line_, error.what());
    }
    return out;
  }

 private:
  /// How a block ended.
  enum class Flow : std::uint8_t { onward, break_loop, continue_loop };

  /// Counts a step, and one level of recursion while it lives.
  class Step {
   public:
    explicit Step(Evaluator& evaluator) : depth_(evaluator.depth_) {
      evaluator.count_reading(limits::bytes_per_item);
      require(++depth_ <= limits::recursion, "it recurses more than {} deep", limits::recursion);
    }
    ~Step() { --depth_; }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;

   private:
    int& depth_;
  };

  void count_reading(std::size_t bytes) {
    steps_ += bytes / limits::bytes_per_item;
    require(steps_ <= limits::steps, "it takes more than {} steps", limits::steps);
  }

  void count_making(std::size_t bytes) {
    bytes_made_ += bytes;
    require(bytes_made_ <= limits::total_bytes, "it makes more than {} MiB of values", limits::total_bytes >> 20);
  }

  Value made(Value value) {
    count_making(value.own_bytes());
    return value;
  }

  Flow execute(const Block& block, const ScopePointer& scope, std::string& out) {
    const Step step(*this);
    for (const Statement& statement : block) {
      line_ = statement.line;
      if (const Flow flow = execute(statement, scope, out); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow execute(const Statement& statement, const ScopePointer& scope, std::string& out) {
    using Kind = Statement::Kind;
    switch (statement.kind) {
      case Kind::print: print(evaluate(statement.expressions[0], scope), out); break;
      case Kind::branch: return execute_branch(statement, scope, out);
      case Kind::loop: return execute_loop(statement, scope, out);
      case Kind::set: assign(statement.names, evaluate(statement.expressions[0], scope), *scope); break;
      case Kind::set_member: set_member(statement, scope); break;
      case Kind::capture: return execute_capture(statement, scope, out);
      case Kind::macro: define_macro(statement, scope); break;
      case Kind::break_loop: return Flow::break_loop;
      case Kind::continue_loop: return Flow::continue_loop;
    }
    return Flow::onward;
  }

  void print(const Value& value, std::string& out) {
    const std::string piece = printed(value);
    count_making(piece.size());
    require(out.size() + piece.size() <= limits::value_bytes, "it prints more than {} MiB", limits::value_bytes >> 20);
    out += piece;
  }

  Flow execute_branch(const Statement& statement, const ScopePointer& scope, std::string& out) {
    std::size_t chosen = 0;
    while (chosen < statement.expressions.size() && !evaluate(statement.expressions[chosen], scope).is_true()) ++chosen;
    return chosen < statement.blocks.size() ? execute(statement.blocks[chosen], scope, out) : Flow::onward;
  }

  Flow execute_loop(const Statement& statement, const ScopePointer& scope, std::string& out) {
    const auto scope_for = [&](const Value& item) {
      // A turn costs about as much as so many other steps.
      constexpr std::size_t steps_per_turn = 4;
      count_reading((steps_per_turn + statement.names.size()) * limits::bytes_per_item);
      ScopePointer turn = scope_within(scope);
      assign(statement.names, item, *turn);
      return turn;
    };
    const auto passes = [&](const Value& item) {
      return evaluate(statement.expressions[1], scope_for(item)).is_true();
    };
    const Values all = evaluate(statement.expressions[0], scope).elements();
    count_making(all.size() * limits::bytes_per_item);
    std::vector<bool> is_kept;
    Values items;
    for (const Value& item : all) {
      is_kept.push_back(passes(item));
      if (is_kept.back()) items.push_back(item);
    }
    if (items.empty())
      return statement.blocks.size() > 1 ? execute(statement.blocks[1], scope_within(scope), out) : Flow::onward;
    Variables& loop = namespaces_.emplace_back();
    for (std::int64_t place = 0, index = 0; place < std::ssize(all); ++place) {
      // Jinja asks as it goes, while `loop.length` needs all the answers first.
      require(passes(all[place]) == is_kept[place], "Kiln does not implement a loop that changes its own condition");
      if (!is_kept[place]) continue;
      const ScopePointer turn = scope_for(all[place]);
      describe_turn(items, index++, loop);
      turn->variables["loop"] = Value(&loop);
      if (execute(statement.blocks[0], turn, out) == Flow::break_loop) break;
    }
    loop.clear();
    return Flow::onward;
  }

  void set_member(const Statement& statement, const ScopePointer& scope) {
    const Value owner = variable_in(scope, statement.names[0]);
    if (owner.as_namespace() == nullptr) owner.refuse("a namespace");
    const Value value = evaluate(statement.expressions[0], scope);
    count_making(limits::bytes_per_item + statement.names[1].size());
    (*owner.as_namespace())[statement.names[1]] = value;
  }

  Flow execute_capture(const Statement& statement, const ScopePointer& scope, std::string& out) {
    std::string content;
    if (const Flow flow = execute(statement.blocks[0], scope_within(scope), content); flow != Flow::onward) return flow;
    scope->variables[std::string(captured_name)] = std::move(content);
    return execute(statement.blocks[1], scope, out);
  }

  void define_macro(const Statement& macro, const ScopePointer& scope) {
    count_reading(limits::bytes_per_item);
    // The scope holds the macro, so a strong reference back would never be freed.
    scope->variables[macro.names[0]] = Value([this, &macro, home = std::weak_ptr(scope)](const Arguments& arguments) {
      require(!home.expired(), "Kiln does not implement calling a macro after the block that defined it has ended");
      return call_macro(macro, arguments, scope_within(home.lock()));
    });
  }

  Value call_macro(const Statement& macro, const Arguments& arguments, const ScopePointer& scope) {
    const std::vector<std::string_view> parameters(macro.names.begin() + 1, macro.names.end());
    count_reading(parameters.size() * (1 + arguments.named.size()) * limits::bytes_per_item);
    const std::vector<std::optional<Value>> given = arguments.bound_to(parameters);
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Value value = given[i] ? *given[i] : evaluate(macro.expressions[i], scope);
      scope->variables[macro.names[i + 1]] = value;
    }
    const int caller_line = line_;
    std::string out;
    execute(macro.blocks[0], scope, out);
    line_ = caller_line;
    return out;
  }

  Value evaluate(const Expression& expression, const ScopePointer& scope) {
    using Kind = Expression::Kind;
    const Step step(*this);
    count_reading(expression.name.size());
    const auto operand = [&](std::size_t place) { return evaluate(expression.operands[place], scope); };
    switch (expression.kind) {
      case Kind::literal: return expression.value;
      case Kind::variable: return variable_in(scope, expression.name);
      case Kind::list: return made(operands_of(expression, scope));
      case Kind::tuple: return made({operands_of(expression, scope), ListKind::tuple});
      case Kind::dict: return made(dict_of(operands_of(expression, scope)));
      case Kind::attribute: return attribute_of(operand(0), expression.name);
      case Kind::item: return subscripted(operands_of(expression, scope));
      case Kind::slice: return made(subscripted(operands_of(expression, scope)));
      case Kind::call:
      case Kind::filter:
      case Kind::test: return applied(expression, scope);
      case Kind::negation: return !operand(0).is_true();
      case Kind::conditional: return operand(operand(0).is_true() ? 1 : 2);
      case Kind::binary: break;
    }
    Value left = operand(0);
    if (expression.name == "and") return left.is_true() ? operand(1) : left;
    if (expression.name == "or") return left.is_true() ? left : operand(1);
    const Value right = operand(1);
    count_reading(left.bytes() + right.bytes());
    return made(binary_result(expression.name, left, right));
  }

  Values operands_of(const Expression& expression, const ScopePointer& scope) {
    Values values;
    for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
    return values;
  }

  static Value dict_of(const Values& keys_and_values) {
    Entries entries;
    for (std::size_t i = 0; i < keys_and_values.size(); i += 2)
      entries.emplace_back(keys_and_values[i], keys_and_values[i + 1]);
    return Value(entries);
  }

  Value subscripted(const Values& operands) {
    const Value& owner = operands[0];
    count_reading(operands[1].bytes() + (owner.is_string() ? owner.bytes() : 0));
    return operands.size() == 2 ? item_of(owner, operands[1]) : slice_of(owner, operands[1], operands[2], operands[3]);
  }

  /// The result of a call, a filter or a test.
  Value applied(const Expression& expression, const ScopePointer& scope) {
    const Values operands = operands_of(expression, scope);
    const Value& subject = operands[0];
    Arguments arguments;
    std::size_t argument_bytes = 0;
    for (std::size_t i = 1; i < operands.size(); ++i) {
      const std::string& keyword = expression.operands[i].keyword;
      if (keyword == "*" && !operands[i].is_list()) operands[i].refuse("a list");
      if (keyword.starts_with('*')) count_making(operands[i].bytes());
      add_argument(keyword, operands[i], arguments);
      argument_bytes += keyword.size() + operands[i].bytes();
      count_making(limits::bytes_per_item + keyword.size());
    }
    if (expression.kind == Expression::Kind::call) {
      count_reading(subject.bytes() + argument_bytes);
      const Expression& callee = expression.operands[0];
      if (subject.is_undefined())
        fail("'{:.80}' is undefined, or a function that Kiln does not implement", callee.name);
      return made(callee.kind == Expression::Kind::attribute
                      ? in_context(callee.name, [&] { return subject.function()(arguments); })
                      : subject.function()(arguments));
    }
    const bool only_looks = operands.size() == 1 && (expression.kind == Expression::Kind::test ||
                                                     (expression.name == "length" && !subject.is_string()));
    // A filter may read its arguments for each item.
    const std::size_t items = subject.is_list() || subject.is_dict() ? subject.own_bytes() / limits::bytes_per_item : 0;
    if (!only_looks) count_reading(subject.bytes() + argument_bytes * (1 + items));
    if (expression.kind == Expression::Kind::test) return passes_test(expression.name, subject, arguments);
    const Value result = filtered(expression.name, subject, arguments);
    count_making(result.bytes());
    return result;
  }

  std::deque<Variables> namespaces_;
  std::size_t steps_ = 0;
  std::size_t bytes_made_ = 0;
  int depth_ = 0;
  int line_ = 0;
};

}  // namespace

std::string render(const Block& block, Variables variables) { return Evaluator().run(block, std::move(variables)); }

}  // namespace kiln::detail::jinja
