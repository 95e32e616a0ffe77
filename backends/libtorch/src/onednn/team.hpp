#pragma once

#include <omp.h>

#include <algorithm>

namespace kiln::detail::onednn {

/// oneDNN plans for `omp_get_max_threads()`, and loses work or hangs if its team is smaller. While this lives, that
/// count is one that OpenMP will really grant, of at most `wanted`. Afterwards the caller's settings are as they were.
class GuaranteedTeam {
 public:
  explicit GuaranteedTeam(int wanted) {
    // A nested parallel region may get fewer threads than it asks for, depending on what other regions hold.
    const bool can_fork = omp_in_parallel() == 0 && omp_get_max_active_levels() > 0;
    threads_ = can_fork ? std::min(wanted, omp_get_thread_limit()) : 1;
    if (threads_ != callers_threads_) omp_set_num_threads(threads_);
    if (was_dynamic_) omp_set_dynamic(0);
  }

  ~GuaranteedTeam() {
    if (threads_ != callers_threads_) omp_set_num_threads(callers_threads_);
    if (was_dynamic_) omp_set_dynamic(1);
  }

  GuaranteedTeam(const GuaranteedTeam&) = delete;
  GuaranteedTeam& operator=(const GuaranteedTeam&) = delete;

 private:
  int callers_threads_ = omp_get_max_threads();
  bool was_dynamic_ = omp_get_dynamic() != 0;
  int threads_;
};

}  // namespace kiln::detail::onednn
