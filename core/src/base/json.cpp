#include "kiln/base/json.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "kiln/base/error.hpp"

namespace kiln {

Json::Json() = default;
Json::Json(Scalar number) : type_(Type::number), number_(number) {}
Json::Json(std::string text) : type_(Type::string), string_(std::move(text)) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;
bool Json::operator==(const Json& other) const = default;

Json Json::array(std::vector<Json> items) {
  Json json;
  json.type_ = Type::array;
  json.children_ = std::move(items);
  return json;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json json;
  json.type_ = Type::object;
  for (const auto& [key, value] : members) json.add(key, value);
  return json;
}

void Json::expect(Type type, std::string_view what) const {
  if (type_ != type) detail::fail("expected {}, not {:.60}", what, dump());
}

bool Json::boolean() const {
  expect(Type::boolean, "true or false");
  return number_.integer() != 0;
}

Scalar Json::number() const {
  if (string_ == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (string_ == "inf") return std::numeric_limits<double>::infinity();
  if (string_ == "-inf") return -std::numeric_limits<double>::infinity();
  expect(Type::number, "a number");
  return number_;
}

std::int64_t Json::integer() const {
  if (type_ != Type::number || !number_.is_integer()) detail::fail("expected a 64-bit integer, not {:.60}", dump());
  return number_.integer();
}

const std::string& Json::string() const {
  expect(Type::string, "a string");
  return string_;
}

const std::vector<Json>& Json::items() const {
  expect(Type::array, "a list");
  return children_;
}

const std::vector<std::string>& Json::keys() const {
  expect(Type::object, "an object");
  return keys_;
}

const std::vector<Json>& Json::values() const {
  expect(Type::object, "an object");
  return children_;
}

const Json* Json::find(std::string_view key) const {
  const auto found = std::ranges::find(keys(), key);
  return found == keys_.end() ? nullptr : &children_[found - keys_.begin()];
}

const Json& Json::at(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) detail::fail("'{}' is missing", key);
  return *value;
}

void Json::allow_keys(const std::vector<std::string_view>& known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    if (known.empty()) detail::fail("'{:.80}' is unknown; nothing is expected here", key);
    throw Error(fmt::format("'{:.80}' is unknown; expected {}", key, fmt::join(known, ", ")));
  }
}

void Json::push_back(Json item) {
  expect(Type::array, "a list");
  children_.push_back(std::move(item));
}

void Json::add(std::string_view key, Json value) {
  expect(Type::object, "an object");
  keys_.emplace_back(key);
  children_.push_back(std::move(value));
}

std::size_t Json::hash() const {
  std::size_t sum = std::hash<std::string>{}(string_) + static_cast<std::size_t>(type_);
  const auto mix = [&](std::size_t part) { sum = (sum ^ part) * 0x100000001B3U + (sum >> 29U); };
  if (!std::isnan(number_.real())) mix(std::hash<double>{}(number_.real()));
  for (const std::string& key : keys_) mix(std::hash<std::string>{}(key));
  for (const Json& child : children_) mix(child.hash());
  return sum;
}

}  // namespace kiln
