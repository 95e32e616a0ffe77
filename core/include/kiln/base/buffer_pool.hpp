#pragma once

#include <cstddef>

/// A caching allocator, so that each training step does not page-fault its memory in again. Blocks are cut from large
/// arenas and merge when freed, so freed memory serves any size and the total stays close to the peak in use.
namespace kiln::detail::buffer_pool {

/// A block aligned to 64 bytes, or null if there is no memory for it.
void* try_allocate(std::size_t bytes);
/// Throws `Error` instead of returning null.
void* allocate(std::size_t bytes);
void release(void* block) noexcept;

/// While one lives, the blocks that this thread releases go back to the system, with the free memory around them.
/// Weights and plans are released in one, since no next step will ask for their memory. It is a scope and no argument,
/// as the release happens deep inside a backend's own destructors.
class GiveBack {
 public:
  GiveBack();
  ~GiveBack();
  GiveBack(const GiveBack&) = delete;
  GiveBack& operator=(const GiveBack&) = delete;
};

/// For tests: from now on, each block ends within 64 bytes of a page that cannot be touched, and starts as NaN. An
/// overrun then crashes, also in a library's generated code, which no sanitizer sees.
void set_guard_pages(bool is_on);

struct Usage {
  std::size_t live = 0;
  /// Freed, but touched before, so it may still count as resident memory.
  std::size_t idle = 0;
  std::size_t peak_live = 0;
};

/// In bytes. Small blocks come from malloc and are not counted.
Usage usage();

}  // namespace kiln::detail::buffer_pool
