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

/// The bytes that this process could hold at most: physical memory, or less under the limit of a resource, a cgroup or
/// a Slurm job.
std::size_t memory_limit();

namespace detail {

/// The numbers of the processors that some thread of this process may run on.
std::vector<int> allowed_processors();

/// The memory that Slurm has granted this job on this node, which a cluster need not enforce by a cgroup.
std::optional<std::size_t> slurm_memory_limit();

/// Throws, with the `advice`, if `mpirun` or `srun` has started more processes than the `joined` ones. They would
/// otherwise each train alone.
void require_all_joined(int joined, std::string_view advice);

/// The tightest limits of this process's control group and of those above it, under version 1 or 2 of cgroups.
struct CgroupLimits {
  std::optional<int> cores;
  std::optional<std::size_t> bytes;

  /// `root` is the folder that holds `proc` and `sys`.
  static CgroupLimits read(const std::string& root = "/");
};

}  // namespace detail
}  // namespace kiln
