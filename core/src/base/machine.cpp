#include "kiln/base/machine.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

// Weak, so that the core needs no OpenMP runtime. They are null unless the program has one.
extern "C" {
[[gnu::weak]] int omp_get_proc_bind();
[[gnu::weak]] int omp_get_num_places();
[[gnu::weak]] int omp_get_place_num_procs(int place);
[[gnu::weak]] void omp_get_place_proc_ids(int place, int* processors);
}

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

std::vector<int> detail::allowed_processors() {
  std::set<int> allowed;
  if (cpu_set_t own; sched_getaffinity(0, sizeof own, &own) == 0) {
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &own)) allowed.insert(processor);
    }
  } else {
    for (int processor = 0; processor < sysconf(_SC_NPROCESSORS_ONLN); ++processor) allowed.insert(processor);
  }
  // Under OMP_PROC_BIND the runtime has bound this thread to one place, and keeps the others for its team.
  const int places = omp_get_proc_bind != nullptr && omp_get_proc_bind() != 0 ? omp_get_num_places() : 0;
  for (int place = 0; place < places; ++place) {
    std::vector<int> processors(static_cast<std::size_t>(omp_get_place_num_procs(place)));
    omp_get_place_proc_ids(place, processors.data());
    allowed.insert(processors.begin(), processors.end());
  }
  return {allowed.begin(), allowed.end()};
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
