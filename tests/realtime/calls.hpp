#pragma once

#include <functional>

namespace kiln::test {

/// What a real-time thread must not do.
struct Calls {
  int allocations = 0;
  int locks = 0;
  int system_calls = 0;
};

/// Counts them in `work`. It runs in a child process, so whatever it writes is lost, and it is as cold afterwards.
Calls count_calls(const std::function<void()>& work);

}  // namespace kiln::test
