// This program's own malloc and pthread_mutex_lock come before the C library's, also for the libraries that it loads.

#include "calls.hpp"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <csignal>
#include <cstddef>

namespace {

/// Set only in the child, where it points into memory that is shared with the parent.
kiln::test::Calls* counted = nullptr;

void count_allocation() {
  if (counted != nullptr) ++counted->allocations;
}

/// From here on, a system call is not made but counted. Only returning from the signal and exiting are let through.
bool trap_system_calls() {
  std::array<sock_filter, 5> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 1, 0),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{filter.size(), filter.data()};
  const auto count = [](int) {
    if (counted != nullptr) ++counted->system_calls;
  };
  return std::signal(SIGSYS, count) != SIG_ERR && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): these are the C library's names.
extern "C" {
void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t bytes);
void* __libc_realloc(void* block, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);
void __libc_free(void* block);

void* malloc(std::size_t bytes) noexcept {
  count_allocation();
  return __libc_malloc(bytes);
}
void* calloc(std::size_t count, std::size_t bytes) noexcept {
  count_allocation();
  return __libc_calloc(count, bytes);
}
void* realloc(void* block, std::size_t bytes) noexcept {
  count_allocation();
  return __libc_realloc(block, bytes);
}
void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  count_allocation();
  return __libc_memalign(alignment, bytes);
}
void free(void* block) noexcept {
  count_allocation();
  __libc_free(block);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static const auto lock = reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  if (counted != nullptr) ++counted->locks;
  return lock(mutex);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

kiln::test::Calls kiln::test::count_calls(const std::function<void()>& work) {
  void* shared = mmap(nullptr, sizeof(Calls), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(shared != MAP_FAILED);
  const pid_t child = fork();
  if (child == 0) {
    if (!trap_system_calls()) _exit(1);
    counted = static_cast<Calls*>(shared);
    work();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  const Calls calls = *static_cast<Calls*>(shared);
  munmap(shared, sizeof(Calls));
  REQUIRE(status == 0);
  return calls;
}
