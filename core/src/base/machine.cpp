#include "kiln/base/machine.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

namespace kiln {

int available_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)));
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
    if (std::size_t cap = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> cap) bytes = std::min(bytes, cap);
    return bytes;
  }();
  return limit;
}

}  // namespace kiln
