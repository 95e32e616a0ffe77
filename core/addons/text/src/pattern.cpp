#include "pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <memory>

#include "kiln/base/error.hpp"
#include "oniguruma.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

template <auto free>
struct Pcre2Deleter {
  void operator()(auto* object) const { free(object); }
};
template <class T, auto free>
using Pcre2Owner = std::unique_ptr<T, Pcre2Deleter<free>>;

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// PCRE2's own limit starts again with each match, so it would let a search of the whole text take quadratic time.
struct StepBudget {
  std::int64_t left = 0;
  std::int64_t position = 0;

  /// Runs before each item of the pattern, and charges for the item and for the bytes scanned since the last.
  static int charge(pcre2_callout_block* block, void* data) {
    auto& budget = *static_cast<StepBudget*>(data);
    const auto position = static_cast<std::int64_t>(block->current_position);
    budget.left -= 1 + std::abs(position - budget.position);
    budget.position = position;
    return budget.left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
  }
};

class Regex {
 public:
  Regex(std::string_view pattern, std::uint32_t options) : steps_per_byte_(64 + std::ssize(pattern)) {
    const Pcre2Owner<pcre2_compile_context, pcre2_compile_context_free> context(pcre2_compile_context_create(nullptr));
    if (!context) throw std::bad_alloc();
    pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
    int error = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                     PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | options, &error, &offset, context.get());
    if (code == nullptr) fail("{}", pcre2_message(error));
    code_.reset(code, pcre2_code_free);
    // Where this fails, matching uses the interpreter.
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  }

  std::vector<Range> operator()(std::string_view subject) const {
    std::vector<Range> matches;
    if (subject.empty()) return matches;
    const Pcre2Owner<pcre2_match_data, pcre2_match_data_free> data(pcre2_match_data_create(1, nullptr));
    const Pcre2Owner<pcre2_match_context, pcre2_match_context_free> context(pcre2_match_context_create(nullptr));
    if (!data || !context) throw std::bad_alloc();
    Pcre2Owner<pcre2_jit_stack, pcre2_jit_stack_free> large_stack;
    StepBudget budget{.left = steps_per_byte_ * (std::ssize(subject) + 64)};
    pcre2_set_callout(context.get(), StepBudget::charge, &budget);
    pcre2_set_match_limit(context.get(), UINT32_MAX);
    pcre2_set_heap_limit(context.get(), max_stack_bytes / 1024);

    for (std::size_t start = 0; start <= subject.size();) {
      const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(subject.data()), subject.size(), start,
                                     PCRE2_NO_UTF_CHECK, data.get(), context.get());
      if (status == PCRE2_ERROR_NOMATCH) break;
      if (status == PCRE2_ERROR_JIT_STACKLIMIT && !large_stack) {
        large_stack.reset(pcre2_jit_stack_create(max_stack_bytes / 256, max_stack_bytes, nullptr));
        if (!large_stack) throw std::bad_alloc();
        pcre2_jit_stack_assign(context.get(), nullptr, large_stack.get());
        continue;
      }
      if (status < 0)
        fail("the tokenizer's regular expression needs too much time or memory for this text ({})",
             pcre2_message(status));
      const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(data.get());
      const Range match{.begin = offsets[0], .end = offsets[1]};
      const bool is_empty = match.begin == match.end;
      if (!is_empty || matches.empty() || matches.back().end != match.end) matches.push_back(match);
      start = match.end;
      if (is_empty && start == subject.size()) break;
      if (is_empty) next_character(subject, start);
    }
    return matches;
  }

 private:
  static constexpr std::uint32_t max_stack_bytes = 256U << 20U;

  std::shared_ptr<pcre2_code> code_;
  std::int64_t steps_per_byte_;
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

Pattern builtin_regex(std::string_view regex) { return Regex(regex, 0); }

Pattern read_pattern(const Json& pattern) {
  if (const Json* literal = pattern.find("String")) return literal_pattern(literal->string());
  const std::string& regex = pattern.at("Regex").string();
  return in_context(text("the regular expression '{:.60}'", regex), [&] {
    require(regex.size() <= 8192, "it has {} bytes, but the limit is 8192", regex.size());
    return Regex(oniguruma_to_pcre2(regex), PCRE2_AUTO_CALLOUT);
  });
}

std::string replace_matches(std::string_view text, const Pattern& pattern, std::string_view content) {
  std::string result;
  std::size_t copied = 0;
  for (const Range& match : pattern(text)) {
    result.append(text.substr(copied, match.begin - copied)).append(content);
    require_modest_growth(text.size(), result.size());
    copied = match.end;
  }
  result += text.substr(copied);
  return result;
}

}  // namespace kiln::detail::tokenizer
