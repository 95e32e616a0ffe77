#include "parallel.hpp"

#include <atomic>

#include "kiln/base/machine.hpp"

namespace kiln {
namespace {

std::atomic<int>& thread_count() {
  static std::atomic<int> count = default_thread_count();
  return count;
}

}  // namespace

int Cpu::threads() { return thread_count().load(std::memory_order_relaxed); }

void Cpu::set_threads(int count) {
  detail::require(count > 0, "the thread count is {}, but must be positive", count);
  thread_count() = count;
}

}  // namespace kiln
