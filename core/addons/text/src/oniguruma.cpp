#include "oniguruma.hpp"

#include <algorithm>

#include "kiln/base/error.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

class RegexTranslator {
 public:
  explicit RegexTranslator(std::string_view pattern) : rest_(pattern) {}

  std::string translate() {
    while (!rest_.empty()) {
      if (rest_.starts_with('\\')) {
        escape();
      } else if (rest_.starts_with('[')) {
        open_class();
      } else if (class_depth_ > 0) {
        class_member();
      } else if (rest_.starts_with("(?") || rest_.starts_with("(*")) {
        open_group();
      } else if (rest_.starts_with('{')) {
        repeat();
      } else {
        copy(1);
      }
    }
    require(class_depth_ == 0, "a '[' is never closed");
    return result_;
  }

 private:
  [[noreturn]] void refuse(std::size_t length) const { fail("'{}' is not implemented here", rest_.substr(0, length)); }

  void replace(std::size_t length, std::string_view replacement) {
    result_ += replacement;
    rest_.remove_prefix(std::min(length, rest_.size()));
  }
  void copy(std::size_t length) { replace(length, rest_.substr(0, length)); }

  void escape() {
    if (rest_.size() < 2) refuse(1);
    const char letter = rest_[1];
    const bool is_braced = rest_.substr(2).starts_with('{') && rest_.find('}') != std::string_view::npos;
    switch (letter) {
      // PCRE2's \s includes U+180E, and its \w has other marks and numbers.
      case 's': return replace(2, R"(\p{White_Space})");
      case 'S': return replace(2, R"(\P{White_Space})");
      case 'w': return replace(2, class_depth_ > 0 ? std::string(word) : text("[{}{}]", word, latin1_numbers));
      case 'W': return class_depth_ > 0 ? refuse(2) : replace(2, text("[^{}{}]", word, latin1_numbers));
      case 'v': return replace(2, R"(\x0B)");
      case 'u': return replace(6, text(R"(\x{{{}}})", rest_.substr(2, 4)));
      case 'p':
      case 'P': return is_braced ? property() : refuse(2);
      case 'x':
        if (is_braced) return copy(rest_.find('}') + 1);
        // From \x80 on, Oniguruma means a byte and PCRE2 a character.
        return rest_.size() > 2 && rest_[2] <= '7' ? copy(2) : refuse(4);
      default:
        const bool is_special = (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
        return !is_special || std::string_view("dDtnrfaeAzZ").find(letter) != std::string_view::npos ? copy(2)
                                                                                                     : refuse(2);
    }
  }

  void property() {
    const std::size_t length = rest_.find('}') + 1;
    const std::string_view name = rest_.substr(3, length - 4);
    if (name.size() <= 2 || name == "Alphabetic" || name == "White_Space") return copy(length);
    // To PCRE2, a bare script name also covers the characters that the script only borrows.
    replace(length, text("{}sc:{}}}", rest_.substr(0, 3), name));
  }

  /// A class inside a class adds its members to the outer one.
  void open_class() {
    const std::size_t length = rest_.starts_with("[^") ? 2 : 1;
    if (class_depth_ > 0 && (length == 2 || rest_.starts_with("[:"))) refuse(2);
    if (class_depth_++ > 0) {
      replace(1, "");
    } else {
      copy(length);
    }
    if (rest_.starts_with(']') || rest_.starts_with('-')) replace(1, text("\\{}", rest_[0]));
  }

  void class_member() {
    if (rest_.starts_with("&&") || (class_depth_ > 1 && rest_.starts_with("]-"))) refuse(2);
    if (rest_.starts_with("-]")) return replace(1, "\\-");
    if (rest_.starts_with(']') && --class_depth_ > 0) return replace(1, "");
    copy(1);
  }

  /// Beyond plain ASCII the two libraries fold case differently. To Oniguruma, `ss` then matches `ß`, for example.
  static void require_simple_case(std::string_view scope) {
    bool is_simple = std::ranges::none_of(scope, [](char c) { return c == '(' || c == '\\' || (c & 0x80) != 0; });
    const std::string folded = lowercase(scope);
    for (const char* ligature : {"ss", "st", "ff", "fi", "fl"}) is_simple &= folded.find(ligature) == std::string::npos;
    require(is_simple, "ignoring case is not implemented for '{:.40}'", scope);
  }

  void open_group() {
    if (rest_.starts_with("(?i:")) require_simple_case(rest_.substr(4, rest_.find(')') - 4));
    if (rest_.starts_with("(?i)")) require_simple_case(rest_.substr(4));
    for (const std::string_view opening : {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
      if (rest_.starts_with(opening)) return copy(opening.size());
    }
    // Later in a pattern, the two libraries give this different scopes.
    if (result_.empty() && rest_.starts_with("(?i)")) return copy(4);
    refuse(4);
  }

  void repeat() {
    const std::size_t close = rest_.find_first_not_of("0123456789,", 1);
    if (close == std::string_view::npos || rest_[close] != '}') return replace(1, "\\{");
    const std::string_view counts = rest_.substr(1, close - 1);
    const std::size_t comma = counts.find(',');
    // Oniguruma reads {n,m}+ and {n}? as two repeats, and PCRE2 as one.
    const std::string_view after = rest_.substr(close + 1);
    if (after.starts_with('+') || (after.starts_with('?') && comma == std::string_view::npos)) refuse(close + 2);
    // The search's step budget cannot see the work of reaching a minimum count.
    if (counts.substr(0, comma).size() > 3) refuse(close + 1);
    if (counts.starts_with(',') && counts.size() > 1) return replace(close + 1, text("{{0{}}}", counts));
    copy(close + 1);
  }

  static constexpr std::string_view word = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
  /// Superscripts and fractions, which Oniguruma's \w matches only outside a class.
  static constexpr std::string_view latin1_numbers = R"(\xB2\xB3\xB9\xBC-\xBE)";

  std::string_view rest_;
  std::string result_;
  int class_depth_ = 0;
};

}  // namespace

std::string oniguruma_to_pcre2(std::string_view pattern) { return RegexTranslator(pattern).translate(); }

}  // namespace kiln::detail::tokenizer
