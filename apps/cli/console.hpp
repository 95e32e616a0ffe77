#pragma once

#include <string_view>

namespace kiln::cli {

/// Writes to standard output, and throws if that fails, as on a full disk.
void print(std::string_view text);
/// Prints a line, with control characters spelled out.
void say(std::string_view line);

/// The same on standard error.
void warn(std::string_view line);

}  // namespace kiln::cli
