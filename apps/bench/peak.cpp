// Prints the GFLOP/s that this machine's threads reach on nothing but multiply-adds in registers, at best.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include "kiln/base/machine.hpp"

namespace {

using Vector = float __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));

/// Enough independent sums to hide the latency of each.
constexpr int chains = 12;
constexpr int steps = 10'000'000;
constexpr int tries = 100;

void multiply_and_add() {
  const volatile float unknown = 0.5F;
  const Vector factor = Vector{} + unknown;
  std::array<Vector, chains> sums{};
  for (Vector& sum : sums) sum += unknown;
  for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  [[maybe_unused]] const volatile Vector kept = total;
}

double seconds_on(int threads) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::jthread> team(static_cast<std::size_t>(threads));
  for (std::jthread& member : team) member = std::jthread(multiply_and_add);
  team.clear();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main() {
  const int threads = kiln::default_thread_count();
  double best = seconds_on(threads);
  for (int i = 1; i < tries; ++i) best = std::min(best, seconds_on(threads));
  std::printf("%.1f\n", 2.0 * threads * steps * chains * sizeof(Vector) / sizeof(float) / best / 1e9);
}
