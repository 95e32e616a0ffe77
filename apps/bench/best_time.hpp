#pragma once

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "kiln/base/machine.hpp"

/// The shortest of `tries` times that `work(thread)` takes on all threads at once.
double best_seconds(int tries, const auto& work) {
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int i = 0; i < tries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> team(static_cast<std::size_t>(kiln::default_thread_count()));
    for (std::size_t thread = 0; thread < team.size(); ++thread) team[thread] = std::jthread(work, thread);
    team.clear();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}
