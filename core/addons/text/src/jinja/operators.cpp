#include "operators.hpp"

#include <algorithm>
#include <cmath>

#include "kiln/base/named_enum.hpp"
#include "printing.hpp"
#include "strings.hpp"
#include "unicode.hpp"

namespace kiln::detail::jinja {
namespace {

/// Of a sequence that is made from `list`.
ListKind kind_after(const Value& list) { return list.is(ListKind::tuple) ? ListKind::tuple : ListKind::list; }

bool is_sequence(const Value& value) { return value.is(ListKind::list) || value.is(ListKind::tuple); }

Value float_result(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "**") return std::pow(a, b);
  require(b != 0, "it divides by zero");
  if (symbol == "/") return a / b;
  const double rest = std::fmod(a, b);
  const double remainder = rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  return symbol == "%" ? remainder : std::round((a - remainder) / b);
}

/// Python's integers have no bound. These are computed as doubles, which are exact as far as any template counts.
Value number_result(std::string_view symbol, const Value& a, const Value& b) {
  Value result = float_result(symbol, a.real(), b.real());
  const bool is_whole = a.is_integer() && b.is_integer() && symbol != "/" && (symbol != "**" || b.integer() >= 0);
  if (!is_whole) return result;
  require(std::max({std::abs(a.real()), std::abs(b.real()), std::abs(result.real())}) < 0x1p53,
          "it computes with an integer of more than 53 bits");
  return static_cast<std::int64_t>(result.real());
}

std::string html_text(const Value& value) {
  if (value.is_markup()) return value.string();
  static const std::map<char, std::string_view> entities{
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'\'', "&#39;"}, {'"', "&#34;"}};
  std::string result;
  for (const char byte : value.string())
    result += entities.contains(byte) ? entities.at(byte) : std::string_view(&byte, 1);
  return result;
}

Value concatenated(const Value& a, const Value& b) {
  if (a.is_markup() || b.is_markup()) return {html_text(a) + html_text(b), /*is_markup=*/true};
  if (a.is_string()) return a.string() + b.string();
  if (!b.is(kind_after(a))) b.refuse("a list of the same kind");
  Values items = a.items();
  items.insert(items.end(), b.items().begin(), b.items().end());
  return {items, kind_after(a)};
}

Value repeated(const Value& sequence, std::int64_t count) {
  count = sequence.bytes() == 0 ? 0 : std::clamp<std::int64_t>(count, 0, limits::value_bytes + 1);
  require_size(sequence.bytes() * static_cast<std::size_t>(count));
  if (sequence.is_string()) {
    std::string result;
    while (count-- > 0) result += sequence.string();
    return result;
  }
  Values items;
  while (count-- > 0) items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  return {items, kind_after(sequence)};
}

bool contains(const Value& container, const Value& part) {
  if (container.is_string()) return find_text(container.string(), part.string()) != std::string::npos;
  if (container.is_dict()) return container.entry(part) != nullptr;
  return std::ranges::count(container.elements(), part) > 0;
}

Value dict_method(const Value& dict, std::string_view name, const Arguments& arguments) {
  if (name == "get") {
    const auto [key, fallback] = arguments.get("key", "default");
    const Value* found = dict.entry(required(key, "key"));
    return found != nullptr ? *found : fallback.value_or(None());
  }
  arguments.get();
  if (name == "copy") return dict;
  if (name == "items") return {pairs_of(dict), ListKind::view};
  Values parts;
  for (const auto& [key, value] : dict.entries()) parts.push_back(name == "keys" ? key : value);
  return {parts, ListKind::view};
}

Value list_method(const Value& list, std::string_view name, const Arguments& arguments) {
  const Value wanted = required(arguments.get("value")[0], "value");
  if (name == "count") return std::ranges::count(list.items(), wanted);
  const std::int64_t place = std::ranges::find(list.items(), wanted) - list.items().begin();
  require(place < list.length(), "the value is not in the list");
  return place;
}

/// Methods that would change a list or a dict are left out, as transformers' sandbox leaves them out.
std::optional<Value> method_of(const Value& owner, const std::string& name) {
  Function method;
  if (const StringMethod found = owner.is_string() ? string_method(name) : nullptr)
    method = [=](const Arguments& arguments) { return found(owner.string(), arguments); };
  else if (owner.is_dict() && std::ranges::count(names("get", "items", "keys", "values", "copy"), name) > 0)
    method = [=](const Arguments& arguments) { return dict_method(owner, name, arguments); };
  else if (is_sequence(owner) && (name == "count" || name == "index"))
    method = [=](const Arguments& arguments) { return list_method(owner, name, arguments); };
  return method ? std::optional(Value(method, owner)) : std::nullopt;
}

std::optional<Value> entry_of(const Value& owner, const Value& key) {
  if (owner.is_undefined()) owner.refuse("");
  if (const Variables* variables = owner.as_namespace(); variables != nullptr && key.is_string()) {
    if (const auto found = variables->find(key.string()); found != variables->end()) return found->second;
  }
  if (const Value* found = owner.is_dict() ? owner.entry(key) : nullptr) return *found;
  if (!key.is_integer() || (!owner.is_string() && !owner.is_list()) || owner.is(ListKind::generator))
    return std::nullopt;
  const std::int64_t index = key.integer() < 0 ? key.integer() + owner.length() : key.integer();
  if (index < 0 || index >= owner.length()) return std::nullopt;
  return owner.is_list() ? owner.items()[index] : slice_of(owner, index, index + 1, None());
}

/// The places that a slice takes from a sequence.
struct SliceRange {
  SliceRange(std::int64_t length, const Value& start, const Value& stop, const Value& stride)
      : step(stride.is_none() ? 1 : std::clamp(stride.integer(), -length - 1, length + 1)) {
    require(step != 0, "a slice's step is zero");
    const std::int64_t least = step > 0 ? 0 : -1;
    const auto place = [&](const Value& bound, bool defaults_to_least) {
      if (bound.is_none()) return defaults_to_least ? least : least + length;
      return std::clamp(bound.integer() < 0 ? bound.integer() + length : bound.integer(), least, least + length);
    };
    first = place(start, step > 0);
    end = place(stop, step < 0);
  }

  bool holds(std::int64_t place) const { return step > 0 ? place < end : place > end; }

  std::int64_t step;
  std::int64_t first;
  std::int64_t end;
};

Value string_slice(const std::string& content, const SliceRange& range) {
  std::vector<std::uint32_t> starts;
  for (std::uint32_t offset = 0; offset <= content.size(); ++offset) {
    if (!tokenizer::is_continuation_byte(content[offset])) starts.push_back(offset);
  }
  std::string result;
  for (std::int64_t place = range.first; range.holds(place); place += range.step)
    result.append(content, starts[place], starts[place + 1] - starts[place]);
  return result;
}

}  // namespace

bool is_less(const Value& a, const Value& b) {
  if (a.is_string()) return a.string() < b.string();
  if (is_sequence(a)) return std::ranges::lexicographical_compare(a.items(), b.items(), is_less);
  return a.real() < b.real();
}

Value binary_result(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "==") return a == b;
  if (symbol == "!=") return a != b;
  if (symbol == "<") return is_less(a, b);
  if (symbol == ">") return is_less(b, a);
  if (symbol == "<=") return is_less(a, b) || a == b;
  if (symbol == ">=") return is_less(b, a) || a == b;
  if (symbol == "in") return contains(b, a);
  if (symbol == "not in") return !contains(b, a);
  if (symbol == "~") return printed(a) + printed(b);
  if (symbol == "%" && a.is_string()) return percent_formatted(a.string(), b);
  if (symbol == "+" && (a.is_string() || is_sequence(a))) return concatenated(a, b);
  if (symbol == "*" && (a.is_string() || is_sequence(a))) return repeated(a, b.integer());
  if (symbol == "*" && (b.is_string() || is_sequence(b))) return repeated(b, a.integer());
  return number_result(symbol, a, b);
}

Value attribute_of(const Value& owner, const std::string& name) {
  if (std::optional<Value> method = method_of(owner, name)) return *method;
  return entry_of(owner, name).value_or(Undefined{name.substr(0, 80)});
}

Value item_of(const Value& owner, const Value& key) {
  if (std::optional<Value> entry = entry_of(owner, key)) return *entry;
  return key.is_string() ? attribute_of(owner, key.string()) : Undefined{"an item"};
}

Value slice_of(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  const SliceRange range(sequence.length(), start, stop, step);
  if (sequence.is_string()) return string_slice(sequence.string(), range);
  const Values& items = sequence.items();
  Values part;
  for (std::int64_t place = range.first; range.holds(place); place += range.step) part.push_back(items[place]);
  return {part, kind_after(sequence)};
}

Values pairs_of(const Value& dict) {
  Values pairs;
  for (const auto& [key, value] : dict.entries()) pairs.emplace_back(Values{key, value}, ListKind::tuple);
  return pairs;
}

}  // namespace kiln::detail::jinja
