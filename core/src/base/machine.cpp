#include "kiln/base/machine.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "kiln/base/error.hpp"
#include "kiln/base/system.hpp"

namespace kiln {
namespace {

namespace fs = std::filesystem;

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

/// "max" and -1 stand for no limit, and so does a file that is not there.
void read_group(const fs::path& group, detail::CgroupLimits& limits) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) tighten(limits.cores, static_cast<int>((quota + period - 1) / period));
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (std::size_t bytes = 0; std::ifstream(group / name) >> bytes) tighten(limits.bytes, bytes);
  }
}

/// The number that the variable starts with, or 0.
std::int64_t number_in(const char* variable) {
  const char* setting = std::getenv(variable);
  return setting != nullptr ? std::max(0LL, std::strtoll(setting, nullptr, 10)) : 0;
}

const detail::CgroupLimits& cgroup_limits() {
  static const auto limits = detail::CgroupLimits::read();
  return limits;
}

}  // namespace

detail::CgroupLimits detail::CgroupLimits::read(const std::string& root) {
  CgroupLimits limits;
  std::ifstream memberships(fs::path(root) / "proc/self/cgroup");
  // Each line is "NUMBER:CONTROLLERS:PATH". Version 2 has one hierarchy, which names no controllers.
  for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, path);) {
    fs::path group = fs::path(root) / "sys/fs/cgroup" / controllers;
    read_group(group, limits);
    for (const fs::path& part : fs::path(path).relative_path()) read_group(group /= part, limits);
  }
  return limits;
}

std::optional<std::size_t> detail::slurm_memory_limit() {
  constexpr std::int64_t most = 1 << 21;  // so that the product cannot overflow
  const std::int64_t per_node = number_in("SLURM_MEM_PER_NODE");
  const std::int64_t mebibytes =
      per_node > 0 ? std::min(per_node, most * most)
                   : std::min(number_in("SLURM_MEM_PER_CPU"), most) * std::min(number_in("SLURM_CPUS_ON_NODE"), most);
  return mebibytes > 0 ? std::optional(static_cast<std::size_t>(mebibytes) << 20U) : std::nullopt;
}

void detail::require_all_joined(int joined, std::string_view advice) {
  // Within a Slurm job, mpirun starts its daemons by srun, so its own count comes first. SLURM_NTASKS would not do,
  // since a batch script has that too.
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const std::int64_t started = number_in(variable);
    if (started == 0) continue;
    return require(started <= joined,
                   "the launcher has started {} processes, but they cannot train together: {}. For runs that are meant "
                   "to be separate, unset {}",
                   started, advice, variable);
  }
}

int available_cores() {
  const int allowed = std::max(1, static_cast<int>(detail::allowed_processors().size()));
  return std::min(allowed, cgroup_limits().cores.value_or(allowed));
}

int default_thread_count() {
  const std::int64_t asked = number_in("OMP_NUM_THREADS");
  return asked > 0 ? static_cast<int>(std::min<std::int64_t>(asked, 1024)) : available_cores();
}

std::size_t memory_limit() {
  static const std::size_t limit = [] {
    const std::size_t bytes = detail::system::memory_size();
    return std::min({bytes, cgroup_limits().bytes.value_or(bytes), detail::slurm_memory_limit().value_or(bytes)});
  }();
  return limit;
}

}  // namespace kiln
