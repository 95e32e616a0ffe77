#pragma once

#include <string>
#include <string_view>

namespace kiln::detail::tokenizer {

/// The regular expressions in `tokenizer.json` are written for Oniguruma. This gives one with the same meaning to
/// PCRE2, and throws on syntax for which it cannot.
std::string oniguruma_to_pcre2(std::string_view pattern);

}  // namespace kiln::detail::tokenizer
