#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <variant>

#include "kiln/base/error.hpp"
#include "kiln/base/json.hpp"
#include "limits.hpp"

/// The part of Jinja that chat templates use. Its values behave as Python's do.
namespace kiln::detail::jinja {

class Value;
using Values = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;
using Variables = std::map<std::string, Value, std::less<>>;
struct Arguments;
using Function = std::function<Value(const Arguments&)>;

struct Undefined {
  /// What was asked for, for the error if it is used.
  std::string name;
};
struct None {};

/// A `view` is a range or a dict's keys. A `generator` is what filters such as `map` give: it is true even if empty.
enum class ListKind : std::uint8_t { list, tuple, view, generator };

/// Immutable, and cheap to copy. Only a namespace changes; the evaluator owns those, so values form no cycle.
class Value {
 public:
  Value() = default;
  Value(Undefined undefined) : held_(std::move(undefined)) {}
  Value(None none) : held_(none) {}
  Value(std::same_as<bool> auto flag) : held_(flag) {}
  Value(std::int64_t number) : held_(number) {}
  Value(double number) : held_(number) {}
  /// Markup is what the filter `safe` gives. Adding text to it escapes that text for HTML.
  Value(std::string text, bool is_markup = false);
  Value(Values items, ListKind kind = ListKind::list);
  /// Of equal keys, the first gives the place and the last the value.
  explicit Value(const Entries& entries);
  explicit Value(Variables* name_space) : held_(name_space) {}
  explicit Value(Function function) : Value(std::move(function), Value()) {}
  /// `bound` is a value that the function keeps alive.
  Value(Function function, const Value& bound);
  static Value from(const Json& json);

  bool is_undefined() const { return std::holds_alternative<Undefined>(held_); }
  bool is_none() const { return std::holds_alternative<None>(held_); }
  bool is_bool() const { return std::holds_alternative<bool>(held_); }
  /// As in Python, a bool is one too.
  bool is_integer() const { return is_bool() || std::holds_alternative<std::int64_t>(held_); }
  bool is_number() const { return is_integer() || std::holds_alternative<double>(held_); }
  bool is_string() const { return find<String>() != nullptr; }
  bool is_markup() const { return is_string() && find<String>()->is_markup; }
  bool is_list() const { return find<List>() != nullptr; }
  bool is(ListKind kind) const { return is_list() && find<List>()->kind == kind; }
  bool is_dict() const { return find<Dict>() != nullptr; }
  bool is_function() const { return find<Function>() != nullptr; }
  /// Null unless it is a namespace.
  Variables* as_namespace() const;

  ///@{
  /// These throw for a value of another type.
  std::int64_t integer() const;
  double real() const;
  const std::string& string() const;
  const Values& items() const;
  const Entries& entries() const;
  const Function& function() const;
  /// A dict's value for `key`, or null.
  const Value* entry(const Value& key) const;
  ///@}

  bool is_true() const;
  /// What a loop goes through: a list's items, a dict's keys or a string's characters.
  Values elements() const;
  std::int64_t length() const;
  /// Its size with all that it holds, which bounds the time of any operation on it.
  std::size_t bytes() const { return bytes_; }
  /// The same without what it shares with the values that it was made from.
  std::size_t own_bytes() const;

  /// The error for a value that is not `expected`, such as "a string".
  [[noreturn]] void refuse(std::string_view expected) const;

  bool operator==(const Value& other) const;

 private:
  struct String {
    std::string text;
    bool is_markup;
  };
  struct List {
    Values items;
    ListKind kind;
    /// A generator can be gone through only once.
    mutable bool is_spent = false;
  };
  struct Dict {
    Entries entries;
    std::map<std::string, std::size_t> places;
  };
  template <class T>
  using Shared = std::shared_ptr<const T>;

  template <class T>
  const T* find() const {
    const Shared<T>* shared = std::get_if<Shared<T>>(&held_);
    return shared != nullptr ? shared->get() : nullptr;
  }
  void count_part(const Value& part);

  std::variant<Undefined, None, bool, std::int64_t, double, Shared<String>, Shared<List>, Shared<Dict>, Variables*,
               Shared<Function>>
      held_;
  std::size_t bytes_ = 0;
  int depth_ = 0;
};

struct Arguments {
  Values positional = {};
  /// In the order of the call, which `dict` keeps.
  std::vector<std::pair<std::string, Value>> named = {};

  /// One for each of `names`, given by place or by name. Throws if there are others.
  std::vector<std::optional<Value>> bound_to(const std::vector<std::string_view>& names) const;

  template <class... Name>
  std::array<std::optional<Value>, sizeof...(Name)> get(Name... names) const {
    std::array<std::optional<Value>, sizeof...(Name)> found;
    std::ranges::move(bound_to({names...}), found.begin());
    return found;
  }
};

/// The argument, or an error that says which is missing.
const Value& required(const std::optional<Value>& argument, std::string_view name);
/// Throws if a value of so many bytes is too large.
void require_size(std::size_t bytes);

}  // namespace kiln::detail::jinja
