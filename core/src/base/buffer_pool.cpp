#include "kiln/base/buffer_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "kiln/base/error.hpp"
#include "kiln/base/machine.hpp"

namespace kiln::detail::buffer_pool {
namespace {

constexpr std::size_t alignment = 64;
constexpr std::size_t page = 4096;
constexpr std::size_t smallest_pooled = 32 << 10;  // malloc is as fast below this
constexpr std::size_t idle_allowance = 64 << 20;
constexpr std::size_t most_idle_blocks = 512;

/// Lies just before each block.
struct Header {
  void* origin;
  std::size_t pooled_bytes;  // 0 for a block from malloc
};

Header& header_of(void* block) { return static_cast<Header*>(block)[-1]; }

class Pool {
 public:
  void* take(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    // The block freed last is the likeliest to be in the cache.
    const auto found =
        std::find_if(idle_.rbegin(), idle_.rend(), [&](void* block) { return header_of(block).pooled_bytes == bytes; });
    void* block = nullptr;
    if (found != idle_.rend()) {
      block = *found;
      idle_.erase(std::next(found).base());
      usage_.idle -= bytes;
    } else {
      const std::size_t peak = std::max(usage_.peak_live, usage_.live + bytes);
      while (!idle_.empty() && usage_.live + bytes + usage_.idle > peak + idle_allowance) drop_oldest();
      block = map(bytes);
      if (block == nullptr) return nullptr;
    }
    usage_.live += bytes;
    usage_.peak_live = std::max(usage_.peak_live, usage_.live);
    return block;
  }

  void give(void* block) noexcept {
    const std::scoped_lock lock(mutex_);
    if (idle_.size() == most_idle_blocks) drop_oldest();
    idle_.push_back(block);
    usage_.live -= header_of(block).pooled_bytes;
    usage_.idle += header_of(block).pooled_bytes;
  }

  Usage usage() {
    const std::scoped_lock lock(mutex_);
    return usage_;
  }

  static Pool& instance() {
    static auto* const pool = new Pool;  // never destroyed, since static tensors may outlive it
    return *pool;
  }

 private:
  Pool() { idle_.reserve(most_idle_blocks); }

  void* map(std::size_t bytes) {
    void* origin = mmap(nullptr, bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (origin == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
    madvise(origin, bytes + page, MADV_HUGEPAGE);
#endif
    // Blocks start at different places in a page, so that a loop over several does not fight for one cache set.
    next_offset_ = (next_offset_ + 11 * alignment) % page;
    void* block = static_cast<std::byte*>(origin) + alignment + next_offset_;
    header_of(block) = {origin, bytes};
    return block;
  }

  void drop_oldest() noexcept {
    const Header header = header_of(idle_.front());
    idle_.erase(idle_.begin());
    usage_.idle -= header.pooled_bytes;
    munmap(header.origin, header.pooled_bytes + page);
  }

  std::mutex mutex_;
  std::vector<void*> idle_;
  Usage usage_;
  std::size_t next_offset_ = 0;
};

void* try_allocate(std::size_t bytes) {
#ifndef __SANITIZE_ADDRESS__  // the sanitizer must see each block's true bounds and lifetime
  if (bytes >= smallest_pooled) {
    const std::size_t granule = std::bit_floor(bytes) / 8;
    return bytes <= memory_limit() ? Pool::instance().take((bytes + granule - 1) / granule * granule) : nullptr;
  }
#endif
  void* origin = bytes <= memory_limit() ? std::malloc(bytes + alignment) : nullptr;
  if (origin == nullptr) return nullptr;
  static_assert(sizeof(Header) <= alignof(std::max_align_t));
  void* block = static_cast<std::byte*>(origin) + alignment - reinterpret_cast<std::uintptr_t>(origin) % alignment;
  header_of(block) = {origin, 0};
  return block;
}

}  // namespace

void* allocate(std::size_t bytes) {
  void* block = try_allocate(bytes);
  require(block != nullptr, "there is not enough memory for a tensor of {} bytes", bytes);
  return block;
}

void release(void* block) noexcept {
  if (block == nullptr) return;
  if (header_of(block).pooled_bytes == 0)
    std::free(header_of(block).origin);
  else
    Pool::instance().give(block);
}

Usage usage() { return Pool::instance().usage(); }

}  // namespace kiln::detail::buffer_pool
