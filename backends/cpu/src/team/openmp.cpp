#include <exception>

#include "parallel.hpp"

namespace kiln {

void detail::cpu::run_parts(Index parts, Callback<Index> part) {
  std::exception_ptr failure;
  // The team always has the full size, since OpenMP runtimes are slow to resize one.
#pragma omp parallel for schedule(static, 1) num_threads(Cpu::threads())
  for (Index i = 0; i < parts; ++i) {
    try {
      part(i);
    } catch (...) {
#pragma omp critical(kiln_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void detail::cpu::run_in_lockstep(Index steps, Index parts, Callback<Index, Index> work) {
#pragma omp parallel num_threads(Cpu::threads()) if (parts > 1)
  for (Index step = 0; step < steps; ++step) {
#pragma omp for schedule(static, 1)
    for (Index part = 0; part < parts; ++part) work(step, part);
  }
}

}  // namespace kiln
