#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "kiln/base/system.hpp"

namespace kiln::detail::system {
namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM, SIGUSR1};
std::array<struct sigaction, stop_signals.size()> earlier_actions;

}  // namespace

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

std::byte* map_pages(std::size_t size) {
  void* origin = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (origin == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  madvise(origin, size, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(origin);
}

void unmap_pages(std::byte* origin, std::size_t first, std::size_t size) { munmap(origin + first, size - first); }

void discard_pages(std::byte* first, std::size_t size) { madvise(first, size, MADV_DONTNEED); }

void protect_pages(std::byte* first, std::size_t size, Access access) {
  mprotect(first, size, access == Access::read ? PROT_READ : PROT_NONE);
}

std::size_t memory_size() {
  std::size_t bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
  for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
    if (rlimit cap{}; getrlimit(resource, &cap) == 0) bytes = std::min<std::size_t>(bytes, cap.rlim_cur);
  }
  return bytes;
}

int terminal_width() {
  if (isatty(STDERR_FILENO) == 0) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void catch_stop_signals(void (*handler)(int signal)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < stop_signals.size(); ++i) {
    sigaction(stop_signals[i], nullptr, &earlier_actions[i]);
    if (stop_signals[i] != SIGUSR1 || earlier_actions[i].sa_handler == SIG_DFL)
      sigaction(stop_signals[i], &action, nullptr);
  }
}

void release_stop_signals() {
  for (std::size_t i = 0; i < stop_signals.size(); ++i) sigaction(stop_signals[i], &earlier_actions[i], nullptr);
}

}  // namespace kiln::detail::system
