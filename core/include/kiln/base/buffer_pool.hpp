#pragma once

#include <cstddef>

/// Keeps freed blocks for the next step of training, which would otherwise fault every page in again.
namespace kiln::detail::buffer_pool {

/// A block aligned to 64 bytes. Throws `Error` if there is no memory for it.
void* allocate(std::size_t bytes);
void release(void* block) noexcept;

struct Usage {
  std::size_t live = 0;
  std::size_t idle = 0;
  std::size_t peak_live = 0;
};

/// The bytes in pooled blocks. Live and idle ones together stay within the peak plus 64 MiB.
Usage usage();

}  // namespace kiln::detail::buffer_pool
