#pragma once

#include <fmt/base.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace kiln {

/// What Kiln throws. The message names the op or file, what arrived and what was expected.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// The arguments of a message, as fmt takes them. No type of fmt is in a symbol that these headers need, so a program
/// may have another version of it than Kiln had, such as the one inside LibTorch.
class TextArguments {
 public:
  void add(bool value);
  void add(char value);
  void add(long long value);
  void add(unsigned long long value);
  void add(float value);
  void add(double value);
  void add(std::string_view value);

  template <class T>
  static void add_erased(TextArguments& all, const void* address) {
    const T& value = *static_cast<const T*>(address);
    if constexpr (std::is_convertible_v<const T&, std::string_view>)
      all.add(std::string_view(value));
    else if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool> || std::is_same_v<T, char>)
      all.add(value);
    else if constexpr (std::is_integral_v<T>)
      all.add(static_cast<std::conditional_t<std::is_signed_v<T>, long long, unsigned long long>>(value));
    else
      all.add(std::string_view(fmt::formatter<T>::text_of(value)));
  }
};

/// Refers to a number, a string, or a value whose formatter is a `TextFormatter`.
struct TextArgument {
  template <class T>
  explicit TextArgument(const T& value)
      : address(static_cast<const void*>(&value)), add(TextArguments::add_erased<T>) {}

  const void* address;
  void (*add)(TextArguments& all, const void* address);
};

std::string vtext(std::string_view pattern, std::initializer_list<TextArgument> arguments);
[[noreturn]] void vfail(std::string_view pattern, std::initializer_list<TextArgument> arguments);

/// Strings are checked as C strings. The check would otherwise instantiate formatters that <fmt/format.h> specialises,
/// and no program could include that after Kiln.
template <class... Argument>
using Pattern = fmt::format_string<
    std::conditional_t<std::is_convertible_v<const Argument&, std::string_view>, const char*, const Argument&>...>;

/// `fmt::format` without the cost of its header.
template <class... Argument>
std::string text(Pattern<Argument...> pattern, const Argument&... arguments) {
  return vtext({pattern.str.data(), pattern.str.size()}, {TextArgument(arguments)...});
}

template <class... Argument>
[[noreturn]] void fail(Pattern<Argument...> pattern, const Argument&... arguments) {
  vfail({pattern.str.data(), pattern.str.size()}, {TextArgument(arguments)...});
}

template <class... Argument>
void require(bool holds, Pattern<Argument...> pattern, const Argument&... arguments) {
  if (!holds) [[unlikely]]
    vfail({pattern.str.data(), pattern.str.size()}, {TextArgument(arguments)...});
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
  static std::string text_of(const T& value) {
    return std::string(to_string(value));
  }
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
