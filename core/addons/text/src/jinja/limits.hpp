#pragma once

#include <cstddef>

/// A template comes from a stranger, so all that it can use up is bounded. docs/model-files.md states these limits.
namespace kiln::detail::jinja::limits {

inline constexpr std::size_t source_bytes = 1 << 20;
/// Of tags, of brackets and operators, and of lists in lists.
inline constexpr int nesting = 200;
/// Of the evaluator's own calls, which macros add to.
inline constexpr int recursion = 500;
/// Of the output, and of any one value with all that it holds.
inline constexpr std::size_t value_bytes = 16 << 20;
/// What an item of a list or a dict counts as.
inline constexpr std::size_t bytes_per_item = 64;
/// Of all the values that are made, whether or not they are kept.
inline constexpr std::size_t total_bytes = 256 << 20;
/// Each operation and each turn of a loop is a step, and so is reading `bytes_per_item` of an operand.
inline constexpr std::size_t steps = 5'000'000;

}  // namespace kiln::detail::jinja::limits
