#include "value.hpp"

#include <algorithm>

#include "printing.hpp"
#include "strings.hpp"
#include "unicode.hpp"

namespace kiln::detail::jinja {
namespace {

/// Equal for keys that Python takes for the same, such as 1 and 1.0.
std::string key_text(const Value& key) {
  if (key.is_string()) return "'" + key.string();
  if (key.is_undefined()) return "";
  if (key.is_number()) return text("{}", key.real());
  if (!key.is_none() && !key.is(ListKind::tuple)) key.refuse("a key");
  return representation(key);
}

}  // namespace

void require_size(std::size_t bytes) {
  require(bytes <= limits::value_bytes, "it makes a value of more than {} MiB", limits::value_bytes >> 20);
}

Value::Value(std::string text, bool is_markup) : bytes_(text.size()) {
  require_size(bytes_);
  held_ = std::make_shared<const String>(String{std::move(text), is_markup});
}

Value::Value(Values items, ListKind kind) {
  for (const Value& item : items) count_part(item);
  held_ = std::make_shared<const List>(List{std::move(items), kind});
}

Value::Value(const Entries& entries) {
  Dict dict;
  for (const auto& [key, value] : entries) {
    count_part(key);
    count_part(value);
    const auto [place, is_new] = dict.places.try_emplace(key_text(key), dict.entries.size());
    if (is_new) dict.entries.emplace_back(key, value);
    dict.entries[place->second].second = value;
  }
  held_ = std::make_shared<const Dict>(std::move(dict));
}

Value::Value(Function function, const Value& bound) : held_(std::make_shared<const Function>(std::move(function))) {
  count_part(bound);
}

void Value::count_part(const Value& part) {
  bytes_ += limits::bytes_per_item + part.bytes_;
  depth_ = std::max(depth_, part.depth_ + 1);
  require_size(bytes_);
  require(depth_ <= limits::nesting, "it nests values more than {} deep", limits::nesting);
}

Value Value::from(const Json& json) {
  switch (json.type()) {
    case Json::Type::null: return None();
    case Json::Type::boolean: return json.boolean();
    case Json::Type::number: return json.number().is_integer() ? Value(json.integer()) : Value(json.real());
    case Json::Type::string:
      require(!tokenizer::find_invalid_utf8(json.string()), "the text '{:.40}' is not valid UTF-8", json.dump());
      return json.string();
    case Json::Type::array: {
      Values items;
      for (const Json& item : json.items()) items.push_back(from(item));
      return items;
    }
    case Json::Type::object: break;
  }
  Entries entries;
  for (std::size_t i = 0; i < json.keys().size(); ++i)
    entries.emplace_back(from(json.keys()[i]), from(json.values()[i]));
  return Value(entries);
}

Variables* Value::as_namespace() const {
  Variables* const* found = std::get_if<Variables*>(&held_);
  return found != nullptr ? *found : nullptr;
}

void Value::refuse(std::string_view expected) const {
  if (const auto* undefined = std::get_if<Undefined>(&held_)) fail("'{:.80}' is undefined", undefined->name);
  constexpr std::array types{"",         "none",   "a bool", "an integer",  "a float",
                             "a string", "a list", "a dict", "a namespace", "a function"};
  fail("{} is used as {}", is(ListKind::generator) ? "a generator" : types.at(held_.index()), expected);
}

std::int64_t Value::integer() const {
  if (!is_integer()) refuse("an integer");
  return is_bool() ? std::int64_t{std::get<bool>(held_)} : std::get<std::int64_t>(held_);
}

double Value::real() const {
  if (!is_number()) refuse("a number");
  return is_integer() ? static_cast<double>(integer()) : std::get<double>(held_);
}

const std::string& Value::string() const {
  if (!is_string()) refuse("a string");
  return find<String>()->text;
}

const Values& Value::items() const {
  if (!is_list()) refuse("a list");
  return find<List>()->items;
}

const Entries& Value::entries() const {
  if (!is_dict()) refuse("a dict");
  return find<Dict>()->entries;
}

const Function& Value::function() const {
  if (!is_function()) refuse("a function");
  return *find<Function>();
}

const Value* Value::entry(const Value& key) const {
  const Entries& all = entries();
  const auto& places = find<Dict>()->places;
  const auto found = places.find(key_text(key));
  return found != places.end() ? &all[found->second].second : nullptr;
}

bool Value::is_true() const {
  if (is_number()) return real() != 0;
  if (is_string()) return !string().empty();
  if (is_list()) return is(ListKind::generator) || !items().empty();
  if (is_dict()) return !entries().empty();
  return !is_undefined() && !is_none();
}

Values Value::elements() const {
  if (is(ListKind::generator))
    require(!std::exchange(find<List>()->is_spent, true), "a generator is gone through twice; add '| list' to it");
  if (is_list()) return items();
  Values all;
  if (is_string()) {
    for (const std::string_view character : characters_of(string())) all.emplace_back(std::string(character));
  } else if (is_dict()) {
    for (const auto& [key, value] : entries()) all.push_back(key);
  } else if (!is_undefined()) {
    refuse("a sequence");
  }
  return all;
}

std::int64_t Value::length() const {
  if (is_undefined()) return 0;
  if (is_string()) return static_cast<std::int64_t>(tokenizer::count_characters(string()));
  if (is_dict()) return std::ssize(entries());
  if (!is_list() || is(ListKind::generator)) refuse("something with a length");
  return std::ssize(items());
}

std::size_t Value::own_bytes() const {
  if (is_list()) return limits::bytes_per_item * items().size();
  if (is_dict()) return bytes_;
  return is_string() ? bytes_ : 0;
}

bool Value::operator==(const Value& other) const {
  if (is_integer() && other.is_integer()) return integer() == other.integer();
  if (is_number() && other.is_number()) return real() == other.real();
  if (held_.index() != other.held_.index()) return false;
  if (is_string()) return string() == other.string();
  if (is_list()) return other.is(find<List>()->kind) && items() == other.items();
  if (is_dict()) {
    const auto is_in_other = [&](const auto& own) {
      const Value* theirs = other.entry(own.first);
      return theirs != nullptr && *theirs == own.second;
    };
    return length() == other.length() && std::ranges::all_of(entries(), is_in_other);
  }
  return as_namespace() == other.as_namespace() && find<Function>() == other.find<Function>();
}

std::vector<std::optional<Value>> Arguments::bound_to(const std::vector<std::string_view>& names) const {
  require(positional.size() <= names.size(), "it gets {} arguments, but takes {}", positional.size(), names.size());
  std::vector<std::optional<Value>> bound(positional.begin(), positional.end());
  bound.resize(names.size());
  for (const auto& [name, value] : named) {
    const auto place = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    require(place < names.size() && !bound[place], "it takes no further argument '{:.80}'", name);
    bound[place] = value;
  }
  return bound;
}

const Value& required(const std::optional<Value>& argument, std::string_view name) {
  if (!argument) fail("the argument '{}' is missing", name);
  return *argument;
}

}  // namespace kiln::detail::jinja
