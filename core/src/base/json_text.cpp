#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "kiln/base/error.hpp"
#include "kiln/base/json.hpp"
#include "kiln/base/text.hpp"

namespace kiln {
namespace {

/// Receives the parser's events.
class JsonBuilder {
 public:
  explicit JsonBuilder(std::size_t depth) : depth_(depth) {}

  Json finish() { return std::move(root_); }

  bool null() { return put(Json()); }
  bool boolean(bool value) { return put(value); }
  bool number_integer(std::int64_t value) { return put(value); }
  bool number_unsigned(std::uint64_t value) { return value > INT64_MAX ? put(static_cast<double>(value)) : put(value); }
  bool number_float(double value, const std::string&) { return put(value); }
  bool string(std::string& value) { return put(std::move(value)); }
  static bool binary(nlohmann::json::binary_t&) { return false; }
  bool start_array(std::size_t) { return open(Json::array()); }
  bool start_object(std::size_t) { return open(Json::object()); }
  bool end_array() { return close(); }

  bool key(std::string& key) {
    open_.back().key = std::move(key);
    return true;
  }

  bool end_object() {
    const std::vector<std::string>& keys = open_.back().value.keys();
    std::vector<std::string_view> sorted(keys.begin(), keys.end());
    std::ranges::sort(sorted);
    const auto twin = std::ranges::adjacent_find(sorted);
    if (twin != sorted.end()) detail::fail("the key '{:.80}' is given twice", *twin);
    return close();
  }

  static bool parse_error(std::size_t, const std::string&, const std::exception& error) {
    const std::string_view message = error.what();
    detail::fail("malformed JSON: {:.200}", message.substr(message.find("] ") + 2));
  }

 private:
  struct Open {
    Json value;
    std::string key;
  };

  bool open(Json container) {
    detail::require(open_.size() < depth_, "the JSON is nested more than {} deep", depth_);
    open_.push_back({std::move(container), {}});
    return true;
  }

  bool close() {
    Json value = std::move(open_.back().value);
    open_.pop_back();
    return put(std::move(value));
  }

  bool put(Json value) {
    if (open_.empty())
      root_ = std::move(value);
    else if (open_.back().value.type() == Json::Type::array)
      open_.back().value.push_back(std::move(value));
    else
      open_.back().value.add(open_.back().key, std::move(value));
    return true;
  }

  std::size_t depth_;
  std::vector<Open> open_;
  Json root_;
};

std::string quoted_json(const std::string& text) {
  return detail::printable_json(nlohmann::json(detail::valid_utf8(text)).dump());
}

std::string number_json(Scalar number) {
  if (number.is_integer()) return std::to_string(number.integer());
  if (std::isnan(number.real())) return R"("nan")";
  if (std::isinf(number.real())) return number.real() > 0 ? R"("inf")" : R"("-inf")";
  return nlohmann::json(number.real()).dump();
}

}  // namespace

Json Json::parse(std::string_view text, std::size_t depth) {
  JsonBuilder builder(depth);
  nlohmann::json::sax_parse(text, &builder);
  return builder.finish();
}

std::string Json::dump() const {
  switch (type_) {
    case Type::null: return "null";
    case Type::boolean: return boolean() ? "true" : "false";
    case Type::number: return number_json(number_);
    case Type::string: return quoted_json(string_);
    case Type::array:
    case Type::object: break;
  }
  const bool keyed = type_ == Type::object;
  std::string text = keyed ? "{" : "[";
  for (std::size_t i = 0; i < children_.size(); ++i) {
    if (i > 0) text += ", ";
    if (keyed) text += quoted_json(keys_[i]) + ": ";
    text += children_[i].dump();
  }
  return text + (keyed ? "}" : "]");
}

}  // namespace kiln
