#pragma once

#include <functional>

#include "kiln/base/error.hpp"

namespace kiln {

/// Options that do not go together.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Has messages call an option `name_of(field)`, as a program does whose flags set the options. Where that is empty,
/// and by default, they give the field's name in backquotes. Call it before any other thread uses Kiln.
void set_option_names(std::function<std::string(std::string_view field)> name_of);

namespace detail {

/// What a message calls the option `field`.
std::string option(std::string_view field);

template <class... Argument>
void require_usage(bool holds, Pattern<Argument...> pattern, const Argument&... arguments) {
  if (!holds) throw UsageError(text(pattern, arguments...));
}

}  // namespace detail
}  // namespace kiln
