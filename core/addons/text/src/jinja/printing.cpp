#include "printing.hpp"

#include <algorithm>
#include <cmath>

#include "operators.hpp"
#include "unicode.hpp"

namespace kiln::detail::jinja {
namespace {

std::string float_text(double number) {
  const std::string digits = text("{}", number);
  return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
}

/// `content` in quotes. `escape` gives the spelling of a character other than the usual few, or nothing to keep it.
std::string in_quotes(std::string_view content, char quote, const std::function<std::string(char32_t)>& escape) {
  std::string result(1, quote);
  for (std::size_t offset = 0; offset < content.size();) {
    const char32_t c = tokenizer::next_character(content, offset);
    if (c == '\\' || c == static_cast<char32_t>(quote))
      result += {'\\', static_cast<char>(c)};
    else if (c == '\n')
      result += "\\n";
    else if (c == '\r')
      result += "\\r";
    else if (c == '\t')
      result += "\\t";
    else if (const std::string spelling = escape(c); !spelling.empty())
      result += spelling;
    else
      tokenizer::append_character(result, c);
  }
  return result + quote;
}

std::string python_string(const std::string& content) {
  const bool has_only_single_quotes = content.find('\'') != content.npos && content.find('"') == content.npos;
  return in_quotes(content, has_only_single_quotes ? '"' : '\'', [](char32_t c) -> std::string {
    const auto code = static_cast<std::uint32_t>(c);
    if (c == ' ' || (!tokenizer::is_control(c) && !tokenizer::is_whitespace(c))) return "";
    if (code < 0x100) return text("\\x{:02x}", code);
    return code < 0x10000 ? text("\\u{:04x}", code) : text("\\U{:08x}", code);
  });
}

class JsonWriter {
 public:
  explicit JsonWriter(const Arguments& arguments) {
    const auto [ensure_ascii, indent, separators, sort_keys] =
        arguments.get("ensure_ascii", "indent", "separators", "sort_keys");
    is_ascii_ = ensure_ascii && ensure_ascii->is_true();
    sorts_keys_ = sort_keys && sort_keys->is_true();
    if (indent && !indent->is_none()) {
      indent_ = (indent->is_string() ? *indent : binary_result("*", std::string(" "), *indent)).string();
      comma_ = ",";
    }
    if (!separators || separators->is_none()) return;
    require(separators->items().size() == 2, "separators must be a pair");
    comma_ = separators->items()[0].string();
    colon_ = separators->items()[1].string();
  }

  std::string result(const Value& value) {
    write(value, 0);
    return std::move(out_);
  }

 private:
  void write(const Value& value, int depth) {
    if (value.is_string())
      write_string(value.string());
    else if (value.is_dict())
      write_dict(value.entries(), depth);
    else if (value.is(ListKind::list) || value.is(ListKind::tuple))
      write_members('[', ']', value.items(), depth, [&](const Value& item) { write(item, depth + 1); });
    else
      out_ += scalar_text(value);
  }

  static std::string scalar_text(const Value& value) {
    if (value.is_none()) return "null";
    if (value.is_bool()) return value.is_true() ? "true" : "false";
    if (!value.is_number()) value.refuse("JSON");
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() > 0 ? "Infinity" : "-Infinity";
    return printed(value);
  }

  void write_string(const std::string& content) {
    out_ += in_quotes(content, '"', [&](char32_t c) -> std::string {
      const auto code = static_cast<std::uint32_t>(c);
      if (c == '\b') return "\\b";
      if (c == '\f') return "\\f";
      if (code >= ' ' && (!is_ascii_ || code < 0x7F)) return "";
      if (code < 0x10000) return text("\\u{:04x}", code);
      return text("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10U), 0xDC00 + (code & 0x3FFU));
    });
  }

  void write_dict(Entries entries, int depth) {
    if (sorts_keys_) std::ranges::stable_sort(entries, is_less, [](const auto& entry) { return entry.first; });
    write_members('{', '}', entries, depth, [&](const auto& entry) {
      write_string(entry.first.is_string() ? entry.first.string() : scalar_text(entry.first));
      out_ += colon_;
      write(entry.second, depth + 1);
    });
  }

  void write_members(char opening, char closing, const auto& members, int depth, const auto& write_member) {
    out_ += opening;
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (i > 0) out_ += comma_;
      start_line(depth + 1);
      write_member(members[i]);
      require_size(out_.size());
    }
    if (!members.empty()) start_line(depth);
    out_ += closing;
  }

  void start_line(int depth) {
    if (!indent_) return;
    out_ += '\n';
    for (int level = 0; level < depth; ++level) require_size((out_ += *indent_).size());
  }

  bool is_ascii_;
  bool sorts_keys_;
  std::optional<std::string> indent_;
  std::string comma_ = ", ";
  std::string colon_ = ": ";
  std::string out_;
};

}  // namespace

std::string printed(const Value& value) {
  if (value.is_undefined()) return "";
  return value.is_string() ? value.string() : representation(value);
}

std::string representation(const Value& value) {
  if (value.is_undefined()) return "Undefined";
  if (value.is_none()) return "None";
  if (value.is_bool()) return value.is_true() ? "True" : "False";
  if (value.is_integer()) return std::to_string(value.integer());
  if (value.is_number()) return float_text(value.real());
  if (value.is_string()) return python_string(value.string());
  std::string members;
  const auto add = [&](const std::string& member) { members += members.empty() ? member : ", " + member; };
  if (value.is_dict()) {
    for (const auto& [key, item] : value.entries()) add(representation(key) + ": " + representation(item));
    return "{" + members + "}";
  }
  if (!value.is(ListKind::list) && !value.is(ListKind::tuple)) value.refuse("something to print");
  for (const Value& item : value.items()) add(representation(item));
  if (value.is(ListKind::list)) return "[" + members + "]";
  return "(" + members + (value.length() == 1 ? ",)" : ")");
}

std::string json_text(const Value& value, const Arguments& arguments) { return JsonWriter(arguments).result(value); }

}  // namespace kiln::detail::jinja
