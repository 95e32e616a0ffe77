#include <sched.h>
#include <unistd.h>

#include <set>

#include "kiln/base/machine.hpp"

// Weak, so that the core needs no OpenMP runtime. They are null unless the program has one.
extern "C" {
[[gnu::weak]] int omp_get_proc_bind();
[[gnu::weak]] int omp_get_num_places();
[[gnu::weak]] int omp_get_place_num_procs(int place);
[[gnu::weak]] void omp_get_place_proc_ids(int place, int* processors);
}

namespace kiln {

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

}  // namespace kiln
