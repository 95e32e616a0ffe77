#include "pattern.hpp"

#define ONIG_ESCAPE_UCHAR_COLLISION  // ICU has that name too
#include <oniguruma.h>

#include <array>
#include <ctime>
#include <memory>

#include "kiln/base/error.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

const OnigUChar* onig_bytes(std::string_view text) { return reinterpret_cast<const OnigUChar*>(text.data()); }

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

/// Oniguruma limits the backtracking of one match, which would still let a whole text take quadratic time.
class SearchBudget {
 public:
  explicit SearchBudget(std::size_t bytes) : seconds_(1 + 1e-5 * static_cast<double>(bytes)) {}

  /// Call it before each match. The clock is seldom read, since that takes longer than a match.
  bool is_spent() {
    if (++attempts_ % 256 != 0) return false;
    if (!deadline_) deadline_ = thread_seconds() + seconds_;
    return thread_seconds() > *deadline_;
  }

 private:
  double seconds_;
  std::size_t attempts_ = 0;
  std::optional<double> deadline_;
};

/// Oniguruma is what the `tokenizers` package runs.
class Regex {
 public:
  explicit Regex(std::string_view pattern) {
    static std::array<OnigEncoding, 1> encodings{ONIG_ENCODING_UTF8};
    [[maybe_unused]] static const int is_initialized = onig_initialize(encodings.data(), encodings.size());
    OnigRegex compiled = nullptr;
    OnigErrorInfo where;
    const int status = onig_new(&compiled, onig_bytes(pattern), onig_bytes(pattern) + pattern.size(), ONIG_OPTION_NONE,
                                ONIG_ENCODING_UTF8, ONIG_SYNTAX_DEFAULT, &where);
    if (status != ONIG_NORMAL) {
      std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
      onig_error_code_to_str(message.data(), status, &where);
      fail("{}", reinterpret_cast<const char*>(message.data()));
    }
    compiled_.reset(compiled, onig_free);
  }

  std::vector<Range> operator()(std::string_view subject) const {
    std::vector<Range> matches;
    if (subject.empty()) return matches;
    const OnigUChar* first = onig_bytes(subject);
    SearchBudget budget(subject.size());
    for (std::size_t start = 0;;) {
      const int length =
          onig_match(compiled_.get(), first, first + subject.size(), first + start, nullptr, ONIG_OPTION_NONE);
      require(length >= ONIG_MISMATCH && !budget.is_spent(),
              "the tokenizer's regular expression needs too much time or memory for this text");
      const bool follows_a_match = !matches.empty() && matches.back().end == start;
      if (length > 0 || (length == 0 && !follows_a_match))
        matches.push_back({.begin = start, .end = start + static_cast<std::size_t>(length)});
      if (start == subject.size()) return matches;
      if (length > 0)
        start = matches.back().end;
      else
        next_character(subject, start);
    }
  }

 private:
  std::shared_ptr<OnigRegexType> compiled_;
};

}  // namespace

Pattern literal_pattern(std::string literal) {
  require(!literal.empty(), "the pattern is empty");
  return [literal = std::move(literal)](std::string_view subject) {
    std::vector<Range> matches;
    for (std::size_t at = subject.find(literal); at != std::string_view::npos;
         at = subject.find(literal, matches.back().end))
      matches.push_back({.begin = at, .end = at + literal.size()});
    return matches;
  };
}

Pattern character_pattern(bool (*matches)(char32_t)) {
  return [matches](std::string_view subject) {
    std::vector<Range> found;
    for (std::size_t offset = 0; offset < subject.size();) {
      const std::size_t begin = offset;
      if (matches(next_character(subject, offset))) found.push_back({.begin = begin, .end = offset});
    }
    return found;
  };
}

Pattern regex_pattern(std::string_view regex) { return Regex(regex); }

Pattern read_pattern(const Json& pattern) {
  if (const Json* literal = pattern.find("String")) return literal_pattern(literal->string());
  const std::string& regex = pattern.at("Regex").string();
  return in_context(text("the regular expression '{:.60}'", regex), [&] {
    require(regex.size() <= 8192, "it has {} bytes, but the limit is 8192", regex.size());
    return regex_pattern(regex);
  });
}

}  // namespace kiln::detail::tokenizer
