#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kiln/cpu.hpp"

namespace kiln::detail::cpu {

using Index = std::int64_t;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

/// Refers to a callable without allocating, so it must not outlive it.
template <class... Argument>
class Callback {
 public:
  template <class Function>
    requires(!std::is_same_v<Function, Callback>)
  Callback(const Function& function)
      : function_(&function),
        call_([](const void* f, Argument... arguments) { (*static_cast<const Function*>(f))(arguments...); }) {}

  void operator()(Argument... arguments) const { call_(function_, arguments...); }

 private:
  const void* function_;
  void (*call_)(const void*, Argument...);
};

/// Waking the other threads costs about as much as a pass over this many elements.
inline constexpr Index work_per_thread = 16 << 10;

/// How many threads are worth using for `count` items. `work` is one item's cost, in simple elementwise operations.
inline Index parts_for(Index count, Index work) {
  const double total = static_cast<double>(count) * static_cast<double>(work);
  if (total < 2 * work_per_thread) return 1;
  return std::min<Index>(count, static_cast<Index>(std::min<double>(Cpu::threads(), total / work_per_thread)));
}

void run_parts(Index parts, Callback<Index> part);

/// Calls `range(part, first, last)` for `parts` even shares of `count` items, each on a thread of its own.
/// The shares do not depend on timing, which keeps sums reproducible.
template <class Range>
void split(Index count, Index parts, const Range& range) {
  if (parts <= 1) return range(0, 0, count);
  run_parts(parts, [&](Index part) { range(part, count * part / parts, count * (part + 1) / parts); });
}

template <class Range>
void parallel_for(Index count, Index work, const Range& range) {
  split(count, parts_for(count, work), [&](Index, Index first, Index last) { range(first, last); });
}

}  // namespace kiln::detail::cpu
