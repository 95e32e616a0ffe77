#include "lexer.hpp"

#include <algorithm>
#include <charconv>

#include "kiln/base/named_enum.hpp"
#include "strings.hpp"
#include "unicode.hpp"

namespace kiln::detail::jinja {
namespace {

constexpr std::string_view decimal_digits = "0123456789";
constexpr std::string_view name_characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

/// Jinja reads any line end as `\n`, and drops the last.
std::string with_plain_line_ends(std::string_view source) {
  std::string result;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(with_plain_line_ends(source)), rest_(source_) {}

  std::vector<Token> run() {
    try {
      while (!rest_.empty()) read_data_and_tag();
    } catch (const Error& error) {
      fail("line {}: {}", line_, error.what());
    }
    add(Token::Kind::end, "the end");
    return std::move(tokens_);
  }

 private:
  void add(Token::Kind kind, std::string_view content) { tokens_.push_back({kind, std::string(content), line_}); }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool skip(std::string_view start) { return rest_.starts_with(start) && !take(start.size()).empty(); }
  void skip_whitespace() { take(rest_.size() - stripped(rest_, Sides::left).size()); }

  std::size_t next_tag() const {
    for (std::size_t at = 0; (at = rest_.find('{', at)) != rest_.npos; ++at) {
      if (rest_.substr(at + 1, 1).find_first_of("{%#") == 0) return at;
    }
    return rest_.size();
  }

  void read_data_and_tag() {
    const bool starts_line = rest_.data() == source_.data() || rest_.data()[-1] == '\n';
    std::string_view data = take(next_tag());
    const std::string_view opening = take(2);
    if (skip("-")) {
      data = stripped(data, Sides::right);
    } else if (!skip("+") && (opening == "{%" || opening == "{#")) {
      // lstrip_blocks: a block that starts its line takes its indentation with it.
      const std::size_t line_start = data.rfind('\n') + 1;
      if ((line_start > 0 || starts_line) && stripped(data.substr(line_start), Sides::left).empty())
        data = data.substr(0, line_start);
    }
    if (!data.empty()) add(Token::Kind::data, data);
    if (opening == "{#")
      skip_comment();
    else if (!opening.empty())
      read_tag(opening, opening == "{{" ? "}}" : "%}");
  }

  /// Passes the end of a tag and the whitespace that goes with it, if that is next.
  bool skip_closing(const std::string& closing) {
    if (skip("-" + closing)) {
      skip_whitespace();
      return true;
    }
    if (closing != "}}" && skip("+" + closing)) return true;
    if (!skip(closing)) return false;
    if (closing != "}}") skip("\n");  // trim_blocks
    return true;
  }

  void skip_comment() {
    const std::size_t end = rest_.find("#}");
    require(end != rest_.npos, "a comment is not closed");
    take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    skip_closing("#}");
  }

  void read_tag(std::string_view opening, const std::string& closing) {
    add(Token::Kind::symbol, opening);
    // Within a dict, `}}` closes two of them.
    int open_braces = 0;
    for (skip_whitespace(); open_braces > 0 || !skip_closing(closing); skip_whitespace()) {
      require(!rest_.empty(), "a tag is not closed with '{}'", closing);
      if (rest_[0] == '{') ++open_braces;
      if (rest_[0] == '}') --open_braces;
      read_token();
    }
    add(Token::Kind::symbol, closing);
  }

  void read_token() {
    const char first = rest_[0];
    if (first == '\'' || first == '"') return add(Token::Kind::string, read_string());
    if (decimal_digits.find(first) != rest_.npos) return add(Token::Kind::number, take(number_length()));
    if (name_characters.find(first) != rest_.npos)
      return add(Token::Kind::name, take(rest_.find_first_not_of(name_characters)));
    if (std::ranges::count(names("==", "!=", "<=", ">=", "//", "**"), rest_.substr(0, 2)) > 0)
      return add(Token::Kind::symbol, take(2));
    require(std::string_view("+-*/%~()[]{}<>=.,:|").find(first) != rest_.npos, "'{:.1}' is unexpected", rest_);
    add(Token::Kind::symbol, take(1));
  }

  std::size_t number_length() const {
    const auto digits_from = [&](std::size_t at) {
      return at < rest_.size() ? std::min(rest_.find_first_not_of(decimal_digits, at), rest_.size()) - at : 0;
    };
    std::size_t length = digits_from(0);
    // In `pairs.0.1`, the numbers are indices.
    if (tokens_.back().kind == Token::Kind::symbol && tokens_.back().text == ".") return length;
    if (rest_.substr(length, 1) == "." && digits_from(length + 1) > 0) length += 1 + digits_from(length + 1);
    if (rest_.substr(length, 1).find_first_of("eE") != 0) return length;
    const std::size_t exponent = length + (rest_.substr(length + 1, 1).find_first_of("+-") == 0 ? 2 : 1);
    return digits_from(exponent) > 0 ? exponent + digits_from(exponent) : length;
  }

  std::string read_string() {
    const std::string_view quote = take(1);
    std::string content;
    while (!skip(quote)) {
      require(!rest_.empty(), "a string is not closed");
      content += skip("\\") ? read_escape() : std::string(take(1));
    }
    return content;
  }

  std::string read_escape() {
    constexpr std::string_view letters = "nrtabfv\\'\"";
    constexpr std::string_view meanings = "\n\r\t\a\b\f\v\\'\"";
    if (skip("\n") || rest_.empty()) return "";
    if (letters.find(rest_[0]) != letters.npos) return {meanings[letters.find(take(1))]};
    if (skip("x")) return read_code_point(2, 16);
    if (skip("u")) return read_code_point(4, 16);
    if (skip("U")) return read_code_point(8, 16);
    require(rest_[0] != 'N', "Kiln does not implement the escape \\N");
    const std::size_t octal_digits = std::min(rest_.find_first_not_of("01234567"), std::size_t{3});
    return octal_digits > 0 ? read_code_point(octal_digits, 8) : "\\";
  }

  std::string read_code_point(std::size_t count, int base) {
    const std::string_view digits = take(count);
    std::uint32_t code = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, base);
    const bool is_character = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
    require(error == std::errc() && end == digits.data() + count && is_character, "an escape names no character");
    std::string character;
    tokenizer::append_character(character, code);
    return character;
  }

  std::string source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokens_of(std::string_view source) {
  require(source.size() <= limits::source_bytes, "it has {} bytes, but the limit is {}", source.size(),
          limits::source_bytes);
  require(!tokenizer::find_invalid_utf8(source), "it is not valid UTF-8");
  return Lexer(source).run();
}

}  // namespace kiln::detail::jinja
