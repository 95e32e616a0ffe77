#pragma once

#include <string>
#include <string_view>

namespace kiln::cli {

/// Writes to standard output, and throws if that fails, as on a full disk.
void print(std::string_view text);
/// Prints a line, with control characters spelled out.
void say(std::string_view line);
/// The same for a piece of running text, which keeps its line breaks and gets no new one.
void stream(std::string_view text);

/// Prints a line on standard error.
void warn(std::string_view line);

/// The library names its options in backquotes. This puts the flags that set them in their place.
std::string with_flag_names(std::string message);

}  // namespace kiln::cli
