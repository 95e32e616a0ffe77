// Prints the GFLOP/s that this machine's threads reach on nothing but multiply-adds in registers, at best.

#include <array>
#include <cstdio>

#include "best_time.hpp"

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

}  // namespace

int main() {
  const int threads = kiln::default_thread_count();
  const double best = best_seconds(tries, [](std::size_t) { multiply_and_add(); });
  std::printf("%.1f\n", 2.0 * threads * steps * chains * sizeof(Vector) / sizeof(float) / best / 1e9);
}
