#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/base/scalar.hpp"

namespace kiln {

/// A JSON value. It wraps the JSON library, so that users' code need not include it.
class Json {
 public:
  /// The six kinds of JSON value.
  enum class Type : std::uint8_t { null, boolean, number, string, array, object };
  static constexpr std::size_t max_depth = 32;  ///< The deepest nesting that `parse` accepts by default.

  /// Null.
  Json();
  /// A number.
  Json(Scalar number);
  /// A number, or a boolean if `T` is `bool`.
  template <class T>
    requires std::is_arithmetic_v<T>
  Json(T value) : Json(Scalar(value)) {
    if constexpr (std::same_as<T, bool>) type_ = Type::boolean;
  }
  ///@{
  /// A string.
  Json(std::string text);
  Json(std::string_view text) : Json(std::string(text)) {}
  Json(const char* text) : Json(std::string(text)) {}
  ///@}

  // Out of line, since inlining these recursive members slows every build that names an op.
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  /// An array of `items`.
  static Json array(std::vector<Json> items = {});
  /// An object whose keys keep the given order.
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  /// Parses `text`. Throws if it is malformed, repeats a key, or nests deeper than `depth`.
  static Json parse(std::string_view text, std::size_t depth = max_depth);

  /// The JSON text, on one line. JSON has no NaN or infinity, so they become the strings "nan", "inf" and "-inf".
  std::string dump() const;

  /// The kind of value. The accessors below throw if it is not the kind that they expect.
  Type type() const { return type_; }
  /// The value of `true` or `false`.
  bool boolean() const;
  /// The number. It also accepts the strings "nan", "inf" and "-inf".
  Scalar number() const;
  /// The number, which must be an integer.
  std::int64_t integer() const;
  /// `number()` as a double.
  double real() const { return number().real(); }
  /// A string's text.
  const std::string& string() const;
  /// An array's elements.
  const std::vector<Json>& items() const;
  /// An object's keys, in insertion order.
  const std::vector<std::string>& keys() const;
  /// The values of `keys()`.
  const std::vector<Json>& values() const;

  /// An object's value for `key`, or null if it has none.
  const Json* find(std::string_view key) const;
  /// An object's value for `key`. Throws if it has none.
  const Json& at(std::string_view key) const;
  /// Throws if the object has a key that is not among `known`.
  void allow_keys(const std::vector<std::string_view>& known) const;

  /// Appends an element to an array.
  void push_back(Json item);
  /// Appends a member, whose key must be new.
  void add(std::string_view key, Json value);

  /// A hash that is equal for equal values.
  std::size_t hash() const;
  bool operator==(const Json& other) const;

 private:
  void expect(Type type, std::string_view what) const;

  Type type_ = Type::null;
  Scalar number_;
  std::string string_;
  std::vector<std::string> keys_;
  std::vector<Json> children_;
};

}  // namespace kiln
