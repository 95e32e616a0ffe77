#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

/// The number of cores in this process's affinity mask, or fewer under a container's CPU quota.
int available_cores();

/// The first number in `OMP_NUM_THREADS` if it is set, else `available_cores()`.
int default_thread_count();

/// The bytes that this process could hold at most: physical memory, or less under a resource or cgroup limit.
std::size_t memory_limit();

namespace detail {

/// The numbers of the processors that some thread of this process may run on.
std::vector<int> allowed_processors();

/// The tightest limits of this process's control group and of those above it, under version 1 or 2 of cgroups.
struct CgroupLimits {
  std::optional<int> cores;
  std::optional<std::size_t> bytes;

  /// `root` is the folder that holds `proc` and `sys`.
  static CgroupLimits read(const std::string& root = "/");
};

}  // namespace detail
}  // namespace kiln
