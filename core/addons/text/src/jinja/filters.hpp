#pragma once

#include "value.hpp"

namespace kiln::detail::jinja {

/// `value | name(arguments)`. A filter that Kiln lacks is refused by name.
Value filtered(const std::string& name, const Value& value, const Arguments& arguments);

/// `value is name(arguments)`, likewise.
bool passes_test(const std::string& name, const Value& value, const Arguments& arguments);

}  // namespace kiln::detail::jinja
