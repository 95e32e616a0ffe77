#pragma once

#include <cstddef>

namespace kiln {

/// The cores that this process may run on.
int available_cores();

/// The first number in `OMP_NUM_THREADS` if it is set, else `available_cores()`.
int default_thread_count();

/// The bytes that this process could hold at most: physical memory, or less under a resource or cgroup limit.
std::size_t memory_limit();

}  // namespace kiln
