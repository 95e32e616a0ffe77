// Windows has no fnmatch.

#include "kiln/nn/module.hpp"

namespace kiln {
namespace {

/// The length of the item at the start of `pattern` if it matches `letter`, and else 0. An item is a letter, one after
/// a backslash, `?`, or a set such as [1-3] or [!a].
std::size_t matching_item(std::string_view pattern, char letter) {
  if (pattern.empty()) return 0;
  if (pattern[0] == '\\' && pattern.size() > 1) return pattern[1] == letter ? 2 : 0;
  const bool is_negated = pattern.starts_with("[!") || pattern.starts_with("[^");
  const std::size_t first = is_negated ? 2 : 1;
  const std::size_t end = pattern[0] == '[' ? pattern.find(']', first + 1) : std::string_view::npos;
  if (end == std::string_view::npos) return pattern[0] == '?' || pattern[0] == letter ? 1 : 0;
  bool is_in_set = false;
  for (std::size_t i = first; i < end; ++i) {
    const char low = pattern[i];
    if (i + 2 < end && pattern[i + 1] == '-') i += 2;
    is_in_set = is_in_set || (low <= letter && letter <= pattern[i]);
  }
  return is_in_set != is_negated ? end + 1 : 0;
}

}  // namespace

bool nn::name_matches(std::string_view pattern, std::string_view name) {
  // What is left of both after the last `*`, which takes one more letter each time that the rest does not match.
  std::optional<std::pair<std::string_view, std::string_view>> after_star;
  while (!pattern.empty() || !(name.empty() || name[0] == '.')) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      after_star.emplace(pattern, name);
    } else if (const std::size_t length = name.empty() ? 0 : matching_item(pattern, name[0]); length > 0) {
      pattern.remove_prefix(length);
      name.remove_prefix(1);
    } else if (after_star && !after_star->second.empty()) {
      after_star->second.remove_prefix(1);
      std::tie(pattern, name) = *after_star;
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace kiln
