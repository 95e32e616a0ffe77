#pragma once

#include <functional>
#include <string>
#include <string_view>

/// Small helpers for text, most of which escape what is untrusted, such as names from users' files.
namespace kiln::detail {

/// `bytes` with each one that is not part of valid UTF-8 spelled out as `\xNN`, so that different names stay different.
std::string valid_utf8(std::string_view bytes);

/// `valid_utf8` that also escapes control and bidirectional characters, so that the text is safe to print to a
/// terminal.
std::string printable(std::string_view text);

/// The same for running text, which keeps its line feeds and tabs.
std::string printable_lines(std::string_view text);

/// Hands `message` to `on_warning`, or without one prints it on standard error.
void warn(const std::function<void(const std::string&)>& on_warning, const std::string& message);

/// Changes only ASCII letters, whatever the locale.
std::string lower_case(std::string text);

/// JSON text with those characters as `\uNNNN`, which reads back the same.
std::string printable_json(std::string_view json);

}  // namespace kiln::detail
