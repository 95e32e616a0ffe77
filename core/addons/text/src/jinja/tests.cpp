// What may follow `is`.

#include "filters.hpp"
#include "operators.hpp"

namespace kiln::detail::jinja {
namespace {

std::optional<bool> type_test(std::string_view name, const Value& value) {
  // To Jinja, an undefined value is an empty sequence, and a dict is a sequence too.
  const bool is_iterable = value.is_string() || value.is_list() || value.is_dict() || value.is_undefined();
  if (name == "defined") return !value.is_undefined();
  if (name == "undefined") return value.is_undefined();
  if (name == "none") return value.is_none();
  if (name == "boolean") return value.is_bool();
  if (name == "true") return value.is_bool() && value.is_true();
  if (name == "false") return value.is_bool() && !value.is_true();
  if (name == "integer") return value.is_integer() && !value.is_bool();
  if (name == "float") return value.is_number() && !value.is_integer();
  if (name == "number") return value.is_number();
  if (name == "string") return value.is_string();
  if (name == "mapping") return value.is_dict();
  if (name == "iterable") return is_iterable;
  if (name == "sequence") return is_iterable && !value.is(ListKind::generator);
  if (name == "callable") return value.is_function() || value.is_undefined();
  if (name == "odd") return value.integer() % 2 != 0;
  if (name == "even") return value.integer() % 2 == 0;
  return std::nullopt;
}

}  // namespace

bool passes_test(const std::string& name, const Value& value, const Arguments& arguments) {
  if (const std::optional<bool> result = type_test(name, value)) {
    arguments.get();
    return *result;
  }
  static const std::map<std::string_view, std::string_view> operators{
      {"eq", "=="}, {"equalto", "=="}, {"==", "=="},         {"ne", "!="}, {"!=", "!="}, {"lt", "<"},
      {"<", "<"},   {"lessthan", "<"}, {"le", "<="},         {"<=", "<="}, {"gt", ">"},  {">", ">"},
      {"ge", ">="}, {">=", ">="},      {"greaterthan", ">"}, {"in", "in"}};
  require(operators.contains(name) || name == "sameas" || name == "divisibleby",
          "Kiln does not implement the test '{:.80}'", name);
  const Value other = required(arguments.get("other")[0], "other");
  if (name == "divisibleby") return !binary_result("%", value, other).is_true();
  if (name != "sameas") return binary_result(operators.at(name), value, other).is_true();
  require(other.is_bool() || other.is_none(), "Kiln implements the test 'sameas' only for true, false and none");
  return value.is_bool() == other.is_bool() && value == other;
}

}  // namespace kiln::detail::jinja
