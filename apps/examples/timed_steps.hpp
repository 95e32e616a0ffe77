#pragma once

#include <fmt/format.h>

#include <chrono>

/// Calls `step`, which returns its loss, and prints the mean time. `./run bench science` reads that line.
template <class Step>
void take_steps(int count, const Step& step) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) {
    const double loss = step();
    if (i % 100 == 0) fmt::println("step {}: loss {:.5f}", i, loss);
  }
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  fmt::println("{} steps of {:.4f} ms", count, taken.count() / count);
}
