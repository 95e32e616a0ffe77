// Prints the GB/s at which this machine's threads read memory, at best. The argument is how many bytes, since a cache
// may hold a part of a small model.

#include <cstdio>
#include <string>

#include "best_time.hpp"

namespace {

using Words = std::int64_t __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));

/// Several places are read in turn, since the processor then fetches more at once.
template <std::size_t Streams>
void read_all(const std::vector<Words>& memory) {
  const std::size_t length = memory.size() / Streams;
  Words sum{};
  for (std::size_t i = 0; i < length; ++i) {
    for (std::size_t stream = 0; stream < Streams; ++stream) sum += memory[stream * length + i];
  }
  [[maybe_unused]] const volatile Words kept = sum;
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t bytes = argc > 1 ? std::stoul(argv[1]) : 1U << 30U;
  const auto threads = static_cast<std::size_t>(kiln::default_thread_count());
  const std::vector shares(threads, std::vector(bytes / threads / sizeof(Words), Words{} + 1));
  double seconds = 1e9;
  for (const auto read : {read_all<1>, read_all<2>, read_all<4>}) {
    constexpr int passes = 4;
    seconds = std::min(seconds, best_seconds(10, [&](std::size_t thread) {
                                  for (int pass = 0; pass < passes; ++pass) read(shares[thread]);
                                }) / passes);
  }
  std::printf("%.1f\n", static_cast<double>(bytes) / seconds / 1e9);
}
