#pragma once

#include <cstddef>

/// Keeps freed memory for the next step of training, which would otherwise fault every page in again. Blocks are cut
/// from large arenas and merge again when freed, so memory serves any size and stays close to the most ever in use.
namespace kiln::detail::buffer_pool {

/// A block aligned to 64 bytes, or null if there is no memory for it.
void* try_allocate(std::size_t bytes);
/// Throws `Error` instead of returning null.
void* allocate(std::size_t bytes);
void release(void* block) noexcept;

/// For tests: from now on, each block ends within 64 bytes of a page that cannot be touched, and starts as NaN. An
/// overrun then crashes, also in a library's generated code, which no sanitizer sees.
void set_guard_pages(bool is_on);

struct Usage {
  std::size_t live = 0;
  /// Free now, but used before, so the system may count it.
  std::size_t idle = 0;
  std::size_t peak_live = 0;
};

/// In bytes. Small blocks come from malloc and are not counted.
Usage usage();

}  // namespace kiln::detail::buffer_pool
