#pragma once

#include <deque>

#include "value.hpp"

namespace kiln::detail::jinja {

/// The functions that every template has. Those that `namespace` makes are kept in `namespaces`.
Variables global_functions(std::deque<Variables>& namespaces);

}  // namespace kiln::detail::jinja
