#pragma once

#include <fmt/base.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace kiln {

/// What Kiln throws. The message names the op or file, what arrived and what was expected.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

std::string vtext(fmt::string_view pattern, fmt::format_args arguments);
[[noreturn]] void vfail(fmt::string_view pattern, fmt::format_args arguments);

/// `fmt::format` without the cost of its header.
template <class... Argument>
std::string text(fmt::format_string<const Argument&...> pattern, const Argument&... arguments) {
  return vtext(pattern.str, fmt::make_format_args(arguments...));
}

template <class... Argument>
[[noreturn]] void fail(fmt::format_string<const Argument&...> pattern, const Argument&... arguments) {
  vfail(pattern.str, fmt::make_format_args(arguments...));
}

template <class... Argument>
void require(bool holds, fmt::format_string<const Argument&...> pattern, const Argument&... arguments) {
  if (!holds) [[unlikely]]
    vfail(pattern.str, fmt::make_format_args(arguments...));
}

/// Runs `work`, and puts `context` before the message of any `Error` that it throws.
template <class Work>
decltype(auto) in_context(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

/// Prints a type through its `to_string`, with a string's width and alignment options.
struct TextFormatter : fmt::formatter<fmt::string_view> {
  template <class T>
  fmt::appender format(const T& value, fmt::format_context& context) const {
    return write(to_string(value), context);
  }

 protected:
  fmt::appender write(fmt::string_view text, fmt::format_context& context) const;
};

template <class>
inline constexpr bool never = false;

}  // namespace detail
}  // namespace kiln
