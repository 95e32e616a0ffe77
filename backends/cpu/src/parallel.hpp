#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <type_traits>
#include <vector>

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

/// As an item's cost, it keeps all items on the calling thread.
inline constexpr Index on_this_thread = 0;

/// How many threads are worth using for `count` items. `work` is one item's cost, in simple elementwise operations.
inline Index parts_for(Index count, Index work) {
  const double total = static_cast<double>(count) * static_cast<double>(work);
  if (total < 2 * work_per_thread) return 1;
  return std::min<Index>(count, static_cast<Index>(std::min<double>(Cpu::threads(), total / work_per_thread)));
}

void run_parts(Index parts, Callback<Index> part);

/// Calls `work(step, part)`, which must not throw. All parts of a step end before the next step starts.
void run_in_lockstep(Index steps, Index parts, Callback<Index, Index> work);

/// Calls `range(part, first, last)` for `parts` even shares of `count` items, each on a thread of its own.
/// The shares do not depend on timing, which keeps sums reproducible.
template <class Range>
void split(Index count, Index parts, const Range& range) {
  if (parts <= 1) return range(0, 0, count);
  run_parts(parts, [&](Index part) { range(part, count * part / parts, count * (part + 1) / parts); });
}

/// Numbered tasks for `parts` threads. Each takes its own share in order, and then helps with what is left of the
/// others', so that a core that is slowed by other work holds nobody up. A task's result must not depend on who runs
/// it.
class TaskQueue {
 public:
  TaskQueue(Index count, Index parts) : shares_(static_cast<std::size_t>(parts)) {
    for (Index part = 0; part < parts; ++part) {
      shares_[part].next = count * part / parts;
      shares_[part].end = count * (part + 1) / parts;
    }
  }

  /// Calls `task(number)` until none is left.
  template <class Task>
  void drain(Index part, const Task& task) {
    for (Index i = 0; i < std::ssize(shares_); ++i) {
      Share& share = shares_[(part + i) % std::ssize(shares_)];
      for (Index number = share.next++; number < share.end; number = share.next++) task(number);
    }
  }

  /// Calls `range(first, last)` on runs of tasks. A run is half of what is left of a share, within the given sizes:
  /// long runs reuse the caches, and the short ones at the end let the threads finish together.
  template <class Range>
  void drain_in_runs(Index part, Index shortest, Index longest, const Range& range) {
    for (Index i = 0; i < std::ssize(shares_); ++i) {
      Share& share = shares_[(part + i) % std::ssize(shares_)];
      for (Index first = share.next; first < share.end; first = share.next) {
        const Index last = std::min(share.end, first + std::clamp(ceil_div(share.end - first, 2), shortest, longest));
        if (share.next.compare_exchange_weak(first, last)) range(first, last);
      }
    }
  }

 private:
  struct alignas(64) Share {
    std::atomic<Index> next;
    Index end;
  };
  std::vector<Share> shares_;
};

/// Calls `range(first, last)` on pieces of `count` items, which `parts` threads take from a `TaskQueue`.
template <class Range>
void share_out(Index count, Index piece, Index parts, const Range& range) {
  if (parts <= 1) return range(0, count);
  TaskQueue queue(ceil_div(count, piece), parts);
  run_parts(parts, [&](Index part) {
    queue.drain(part, [&](Index task) { range(task * piece, std::min(count, (task + 1) * piece)); });
  });
}

/// As `share_out`, in runs of `shortest` to `longest` items that shrink toward the end.
template <class Range>
void share_out_in_runs(Index count, Index shortest, Index longest, Index parts, const Range& range) {
  if (parts <= 1) return range(0, count);
  TaskQueue queue(count, parts);
  run_parts(parts, [&](Index part) { queue.drain_in_runs(part, shortest, std::max(shortest, longest), range); });
}

template <class Range>
void parallel_for(Index count, Index work, const Range& range) {
  split(count, parts_for(count, work), [&](Index, Index first, Index last) { range(first, last); });
}

}  // namespace kiln::detail::cpu
