#pragma once

#include "parser.hpp"

namespace kiln::detail::jinja {

/// The text that `block` prints. Errors name the line.
std::string render(const Block& block, Variables variables);

}  // namespace kiln::detail::jinja
