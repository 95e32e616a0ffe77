#include "filters.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "operators.hpp"
#include "printing.hpp"
#include "strings.hpp"

namespace kiln::detail::jinja {
namespace {

using Filter = std::function<Value(const Value&, const Arguments&)>;
using Option = std::optional<Value>;

bool is_set(const Option& flag) { return flag && flag->is_true(); }

Value call_method(std::string_view name, const std::string& self, Values arguments = {}) {
  return string_method(name)(self, {std::move(arguments)});
}

/// The filter that calls a method on its printed value.
Filter as_filter(std::string_view method) {
  return [=](const Value& value, const Arguments& arguments) {
    require(!value.is_markup(), "Kiln does not implement this for a text that is marked as safe");
    return string_method(method)(printed(value), arguments);
  };
}

Filter without_arguments(Value (*function)(const Value&)) {
  return [=](const Value& value, const Arguments& arguments) {
    arguments.get();
    return function(value);
  };
}

/// What an `attribute` such as "function.name" names in `item`.
Value at_path(Value item, const Option& attribute) {
  if (!attribute || attribute->is_none()) return item;
  const auto member_of = [](const Value& owner, const Value& key) {
    // What a namespace holds is not part of its size, so reading it for each item would escape the limits.
    require(owner.as_namespace() == nullptr, "Kiln does not implement the attribute of a namespace here");
    return item_of(owner, key);
  };
  if (!attribute->is_string()) return member_of(item, *attribute);
  require(attribute->string().find(',') == std::string::npos, "Kiln does not implement several attributes at once");
  for (const Value& part : call_method("split", attribute->string(), {std::string(".")}).elements()) {
    const std::string& name = part.string();
    std::int64_t index = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
    item = member_of(item, error == std::errc() && *end == '\0' ? Value(index) : part);
  }
  return item;
}

/// Pairs of what the items are compared by, and the items.
Entries keyed_items(const Values& items, const Option& attribute, const Option& case_sensitive) {
  Entries keyed;
  for (const Value& item : items) {
    const Value key = at_path(item, attribute);
    keyed.emplace_back(key.is_string() && !is_set(case_sensitive) ? call_method("lower", key.string()) : key, item);
  }
  return keyed;
}

Values sorted_items(Entries keyed, bool is_reversed) {
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return is_reversed ? is_less(b.first, a.first) : is_less(a.first, b.first);
  });
  Values items;
  for (const auto& [key, item] : keyed) items.push_back(item);
  return items;
}

Value sort_filter(const Value& value, const Arguments& arguments) {
  const auto [reverse, case_sensitive, attribute] = arguments.get("reverse", "case_sensitive", "attribute");
  return sorted_items(keyed_items(value.elements(), attribute, case_sensitive), is_set(reverse));
}

Value dictsort_filter(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.get("case_sensitive", "by", "reverse");
  const Value place = std::int64_t{by && by->string() == "value" ? 1 : 0};
  return sorted_items(keyed_items(pairs_of(value), place, case_sensitive), is_set(reverse));
}

template <bool IsGreatest>
Value extreme_filter(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.get("case_sensitive", "attribute");
  return item_of(sorted_items(keyed_items(value.elements(), attribute, case_sensitive), IsGreatest), std::int64_t{0});
}

Value unique_filter(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.get("case_sensitive", "attribute");
  std::set<std::string> seen;
  Values items;
  for (const auto& [key, item] : keyed_items(value.elements(), attribute, case_sensitive)) {
    if (seen.insert(representation(key)).second) items.push_back(item);
  }
  return {items, ListKind::generator};
}

/// The arguments after the first `count` positional ones.
Arguments after_first(std::size_t count, Arguments arguments) {
  Values& positional = arguments.positional;
  positional.erase(positional.begin(),
                   positional.begin() + static_cast<std::ptrdiff_t>(std::min(count, positional.size())));
  return arguments;
}

/// To the filters that go through a sequence, anything false is an empty one.
Values elements_if_true(const Value& value) { return value.is_true() ? value.elements() : Values(); }

/// `select`, `reject`, `selectattr` and `rejectattr`.
template <bool Keeps, bool HasAttribute>
Value selection_filter(const Value& value, const Arguments& arguments) {
  const Values& given = arguments.positional;
  require(!HasAttribute || !given.empty(), "the attribute is missing");
  const std::size_t test = HasAttribute ? 1 : 0;
  const Arguments rest = after_first(test + 1, arguments);
  Values items;
  for (const Value& item : elements_if_true(value)) {
    const Value subject = HasAttribute ? at_path(item, given[0]) : item;
    const bool passes = given.size() > test ? passes_test(given[test].string(), subject, rest) : subject.is_true();
    if (passes == Keeps) items.push_back(item);
  }
  return {items, ListKind::generator};
}

Value map_filter(const Value& value, const Arguments& arguments) {
  Values items = elements_if_true(value);
  if (arguments.positional.empty()) {
    const auto [attribute, fallback] = arguments.get("attribute", "default");
    for (Value& item : items) {
      item = at_path(item, required(attribute, "attribute"));
      if (item.is_undefined() && fallback && !fallback->is_none()) item = *fallback;
    }
    return {items, ListKind::generator};
  }
  require(arguments.positional[0].string() != "map", "Kiln does not implement a map of maps");
  const Arguments rest = after_first(1, arguments);
  std::size_t bytes = 0;
  for (Value& item : items) {
    item = filtered(arguments.positional[0].string(), item, rest);
    require_size(bytes += item.bytes());
  }
  return {items, ListKind::generator};
}

Value join_filter(const Value& value, const Arguments& arguments) {
  const auto [separator, attribute] = arguments.get("d", "attribute");
  Values pieces;
  for (const Value& item : value.elements()) pieces.emplace_back(printed(at_path(item, attribute)));
  return call_method("join", separator ? printed(*separator) : "", {Value(pieces)});
}

Value sum_filter(const Value& value, const Arguments& arguments) {
  const auto [attribute, start] = arguments.get("attribute", "start");
  Value sum = start.value_or(std::int64_t{0});
  if (!sum.is_number()) sum.refuse("a number");
  for (const Value& item : value.elements()) sum = binary_result("+", sum, at_path(item, attribute));
  return sum;
}

Value default_filter(const Value& value, const Arguments& arguments) {
  const auto [fallback, boolean] = arguments.get("default_value", "boolean");
  return value.is_undefined() || (is_set(boolean) && !value.is_true()) ? fallback.value_or(std::string()) : value;
}

std::optional<double> number_in(const Value& value) {
  if (value.is_number() || value.is_undefined()) return value.real();
  if (!value.is_string()) return std::nullopt;
  std::string_view digits = stripped(value.string(), Sides::both);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

Value float_filter(const Value& value, const Arguments& arguments) {
  const std::optional<double> number = number_in(value);
  return number ? *number : arguments.get("default")[0].value_or(0.0);
}

Value int_filter(const Value& value, const Arguments& arguments) {
  Value fallback = arguments.get("default")[0].value_or(std::int64_t{0});
  const std::optional<double> number = number_in(value);
  if (!number || !std::isfinite(*number)) return fallback;
  require(std::abs(*number) < 0x1p53, "the integer has more than 53 bits");
  return static_cast<std::int64_t>(*number);
}

Value indent_filter(const Value& value, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.get("width", "first", "blank");
  const Value spaces = width.value_or(std::int64_t{4});
  const std::string indentation = (spaces.is_string() ? spaces : binary_result("*", std::string(" "), spaces)).string();
  const Values lines = call_method("split", value.string(), {std::string("\n")}).items();
  std::string result = (is_set(first) ? indentation : "") + lines[0].string();
  for (const Value& line : std::span(lines).subspan(1)) {
    result += '\n' + (line.is_true() || is_set(blank) ? indentation : "") + line.string();
    require_size(result.size());
  }
  return result;
}

/// Unlike the method, it starts a word only after a space, a dash or an opening bracket.
Value title_filter(const Value& value) {
  const std::string content = printed(value);
  std::string result;
  bool starts_word = true;
  for (const std::string_view character : characters_of(content)) {
    result += call_method(starts_word ? "upper" : "lower", std::string(character)).string();
    starts_word = character.find_first_of("-({[<") == 0 || stripped(character, Sides::left).empty();
  }
  return result;
}

Value reverse_filter(const Value& value) {
  const Value reversed = slice_of(value.is_string() ? value : value.elements(), None(), None(), std::int64_t{-1});
  return value.is_string() ? reversed : Value(reversed.items(), ListKind::generator);
}

Value items_filter(const Value& value) {
  return {value.is_undefined() ? Values() : pairs_of(value), ListKind::generator};
}

Value format_filter(const Value& value, const Arguments& arguments) {
  require(arguments.named.empty(), "Kiln implements it only for arguments without names");
  return percent_formatted(printed(value), {arguments.positional, ListKind::tuple});
}

const std::map<std::string_view, Filter>& all_filters() {
  static const Filter length = without_arguments([](const Value& x) -> Value { return x.length(); });
  static const std::map<std::string_view, Filter> filters{
      {"abs",
       without_arguments([](const Value& x) { return binary_result("*", std::int64_t{x.real() < 0 ? -1 : 1}, x); })},
      {"capitalize", as_filter("capitalize")},
      {"count", length},
      {"d", default_filter},
      {"default", default_filter},
      {"dictsort", dictsort_filter},
      {"first", without_arguments([](const Value& x) { return item_of(x.elements(), std::int64_t{0}); })},
      {"float", float_filter},
      {"format", format_filter},
      {"indent", indent_filter},
      {"int", int_filter},
      {"items", without_arguments(items_filter)},
      {"join", join_filter},
      {"last", without_arguments([](const Value& x) { return item_of(x.elements(), std::int64_t{-1}); })},
      {"length", length},
      {"list", without_arguments([](const Value& x) -> Value { return x.elements(); })},
      {"lower", as_filter("lower")},
      {"map", map_filter},
      {"max", extreme_filter<true>},
      {"min", extreme_filter<false>},
      {"reject", selection_filter<false, false>},
      {"rejectattr", selection_filter<false, true>},
      {"replace", as_filter("replace")},
      {"reverse", without_arguments(reverse_filter)},
      {"safe", without_arguments([](const Value& x) { return Value(printed(x), /*is_markup=*/true); })},
      {"select", selection_filter<true, false>},
      {"selectattr", selection_filter<true, true>},
      {"sort", sort_filter},
      {"string", without_arguments([](const Value& x) { return x.is_string() ? x : Value(printed(x)); })},
      {"sum", sum_filter},
      {"title", without_arguments(title_filter)},
      {"tojson", json_text},
      {"trim", as_filter("strip")},
      {"unique", unique_filter},
      {"upper", as_filter("upper")}};
  return filters;
}

}  // namespace

Value filtered(const std::string& name, const Value& value, const Arguments& arguments) {
  const auto found = all_filters().find(name);
  require(found != all_filters().end(), "Kiln does not implement the filter '{:.80}'", name);
  return in_context(name, [&] { return found->second(value, arguments); });
}

}  // namespace kiln::detail::jinja
