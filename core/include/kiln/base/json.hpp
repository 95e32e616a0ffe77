#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/base/scalar.hpp"

namespace kiln {

/// A JSON value. It keeps the JSON library, which parses and escapes for it, out of users' builds.
class Json {
 public:
  enum class Type : std::uint8_t { null, boolean, number, string, array, object };
  static constexpr std::size_t max_depth = 32;

  Json();
  Json(Scalar number);
  template <class T>
    requires std::is_arithmetic_v<T>
  Json(T value) : Json(Scalar(value)) {
    if constexpr (std::same_as<T, bool>) type_ = Type::boolean;
  }
  Json(std::string text);
  Json(std::string_view text) : Json(std::string(text)) {}
  Json(const char* text) : Json(std::string(text)) {}

  // Out of line, since inlining these recursive members slows every build that names an op.
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  static Json array(std::vector<Json> items = {});
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  /// Throws on malformed text, on a key given twice and beyond `max_depth`.
  static Json parse(std::string_view text);

  /// One line. JSON has no NaN or infinity, so they are written as the strings that `number` reads.
  std::string dump() const;

  Type type() const { return type_; }
  bool boolean() const;
  Scalar number() const;
  std::int64_t integer() const;
  double real() const { return number().real(); }
  const std::string& string() const;
  const std::vector<Json>& items() const;
  /// An object's keys, in the order in which they came.
  const std::vector<std::string>& keys() const;
  /// The values of `keys()`.
  const std::vector<Json>& values() const;

  const Json* find(std::string_view key) const;
  const Json& at(std::string_view key) const;
  /// Throws if the object has a key that is not among `known`.
  void allow_keys(const std::vector<std::string_view>& known) const;

  void push_back(Json item);
  /// Appends a member, whose key must be new.
  void add(std::string_view key, Json value);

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
