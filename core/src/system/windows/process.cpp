#include <windows.h>

#include <array>
#include <csignal>

#include "kiln/base/machine.hpp"
#include "kiln/base/system.hpp"

std::vector<int> kiln::detail::allowed_processors() {
  DWORD_PTR own = 1;
  DWORD_PTR all = 1;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  std::vector<int> allowed;
  for (int processor = 0; own != 0; ++processor, own >>= 1U) {
    if ((own & 1U) != 0) allowed.push_back(processor);
  }
  return allowed;
}

namespace kiln::detail::system {
namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM};
std::array<void (*)(int), stop_signals.size()> earlier_handlers;
void (*own_handler)(int) = nullptr;

/// The C library forgets a handler each time that it calls one.
void handle_again(int signal) {
  std::signal(signal, handle_again);
  own_handler(signal);
}

}  // namespace

std::size_t page_size() {
  SYSTEM_INFO facts{};
  GetSystemInfo(&facts);
  return facts.dwPageSize;
}

std::byte* map_pages(std::size_t size) {
  return static_cast<std::byte*>(VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

// Addresses are only given back all together.
void unmap_pages(std::byte* origin, std::size_t first, std::size_t size) {
  if (first == 0)
    VirtualFree(origin, 0, MEM_RELEASE);
  else if (first < size)
    VirtualFree(origin + first, size - first, MEM_DECOMMIT);
}

void discard_pages(std::byte* first, std::size_t size) { VirtualAlloc(first, size, MEM_RESET, PAGE_READWRITE); }

void protect_pages(std::byte* first, std::size_t size, Access access) {
  DWORD before = 0;
  VirtualProtect(first, size, access == Access::read ? PAGE_READONLY : PAGE_NOACCESS, &before);
}

std::size_t memory_size() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

// A console draws the bar only if it has been told to read escape sequences and UTF-8, which is the program's choice.
int terminal_width() {
  HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  const bool is_fit = GetConsoleMode(console, &mode) != 0 && (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0 &&
                      GetConsoleOutputCP() == CP_UTF8 && GetConsoleScreenBufferInfo(console, &screen) != 0;
  return is_fit ? screen.dwSize.X : 0;
}

void catch_stop_signals(void (*handler)(int signal)) {
  own_handler = handler;
  for (std::size_t i = 0; i < stop_signals.size(); ++i)
    earlier_handlers[i] = std::signal(stop_signals[i], handle_again);
}

void release_stop_signals() {
  for (std::size_t i = 0; i < stop_signals.size(); ++i) std::signal(stop_signals[i], earlier_handlers[i]);
}

}  // namespace kiln::detail::system
