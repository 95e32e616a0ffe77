#include "kiln/base/machine.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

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

int available_cores() {
  const int allowed = std::max(1, static_cast<int>(detail::allowed_processors().size()));
  return std::min(allowed, cgroup_limits().cores.value_or(allowed));
}

int default_thread_count() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const long asked = setting != nullptr ? std::strtol(setting, nullptr, 10) : 0;
  return asked > 0 ? static_cast<int>(std::min(asked, 1024L)) : available_cores();
}

std::size_t memory_limit() {
  static const std::size_t limit = [] {
    auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
      if (rlimit cap{}; getrlimit(resource, &cap) == 0) bytes = std::min<std::size_t>(bytes, cap.rlim_cur);
    }
    return std::min(bytes, cgroup_limits().bytes.value_or(bytes));
  }();
  return limit;
}

}  // namespace kiln
