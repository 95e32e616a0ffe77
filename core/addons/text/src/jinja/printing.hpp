#pragma once

#include "value.hpp"

namespace kiln::detail::jinja {

/// Python's `str`, which is what a template prints.
std::string printed(const Value& value);
/// Python's `repr`.
std::string representation(const Value& value);
/// transformers' filter `tojson`, which takes the arguments of `json.dumps`.
std::string json_text(const Value& value, const Arguments& arguments);

}  // namespace kiln::detail::jinja
