#include "kiln/base/buffer_pool.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "kiln/base/error.hpp"
#include "kiln/base/machine.hpp"
#include "kiln/base/system.hpp"

namespace kiln::detail::buffer_pool {
namespace {

constexpr std::size_t alignment = 64;
constexpr std::size_t smallest_pooled = 32 << 10;  // malloc is as fast below this
constexpr std::size_t smallest_given_back = 2 << 20;
constexpr std::size_t usual_arena = 256 << 20;
/// The bytes before each block. They hold the header, and stagger the blocks' offsets within a page, so that a loop
/// over several blocks has no cache set conflicts.
constexpr std::size_t lead_in = 11 * alignment;

/// It must see each block's true bounds and lifetime, so nothing is pooled then. GCC and Clang tell it differently.
#ifdef __SANITIZE_ADDRESS__
constexpr bool has_address_sanitizer = true;
#elif defined(__clang__)
constexpr bool has_address_sanitizer = __has_feature(address_sanitizer);
#else
constexpr bool has_address_sanitizer = false;
#endif

enum class Source : std::uint8_t { malloc, pool, guarded };

/// Stored just before each block.
struct Header {
  void* origin;
  std::size_t bytes;
  Source source;
};

Header& header_of(void* block) { return static_cast<Header*>(block)[-1]; }

/// The free list: ranges of free memory, with adjacent ones always merged.
class Gaps {
 public:
  /// Cuts `bytes` from the smallest gap that has them. Null if none has.
  std::byte* cut(std::size_t bytes) {
    const auto best = by_size_.lower_bound({bytes, nullptr});
    if (best == by_size_.end()) return nullptr;
    const auto [size, start] = *best;
    remove(start, size);
    if (size > bytes) insert(start + bytes, size - bytes);
    return start;
  }

  /// Returns the gap that the range has become part of.
  std::pair<std::byte*, std::size_t> add(std::byte* start, std::size_t size) {
    if (const auto after = by_start_.find(start + size); after != by_start_.end()) {
      size += after->second;
      remove(after->first, after->second);
    }
    if (auto before = by_start_.lower_bound(start); before != by_start_.begin()) {
      if (const auto [first, length] = *--before; first + length == start) {
        remove(first, length);
        start = first;
        size += length;
      }
    }
    insert(start, size);
    return {start, size};
  }

  const std::map<std::byte*, std::size_t>& by_start() const { return by_start_; }

  void remove(std::byte* start, std::size_t size) {
    by_size_.erase({size, start});
    by_start_.erase(start);
  }

 private:
  void insert(std::byte* start, std::size_t size) {
    by_start_.emplace(start, size);
    by_size_.emplace(size, start);
  }

  std::map<std::byte*, std::size_t> by_start_;
  std::set<std::pair<std::size_t, std::byte*>> by_size_;
};

class Pool {
 public:
  static Pool& instance() {
    static auto* const pool = new Pool;  // never destroyed, since static tensors may outlive it
    return *pool;
  }

  void* take(std::size_t wanted) {
    const std::size_t bytes = lead_in + (wanted + alignment - 1) / alignment * alignment;
    const std::scoped_lock lock(mutex_);
    // The system would grant more, and then kill the process for touching it.
    if (live_ + bytes > memory_limit()) return nullptr;
    std::byte* start = gaps_.cut(bytes);
    if (start == nullptr && grow(bytes)) start = gaps_.cut(bytes);
    if (start == nullptr) return nullptr;
    auto& [origin, arena] = *std::prev(arenas_.upper_bound(start));
    arena.touched = std::max(arena.touched, static_cast<std::size_t>(start - origin) + bytes);
    live_ += bytes;
    peak_live_ = std::max(peak_live_, live_);
    header_of(start + lead_in) = {start, bytes, Source::pool};
    return start + lead_in;
  }

  void give(Header block, bool to_the_system) {
    const std::scoped_lock lock(mutex_);
    const auto [start, size] = gaps_.add(static_cast<std::byte*>(block.origin), block.bytes);
    live_ -= block.bytes;
    if (to_the_system && size >= smallest_given_back) give_back(start, size);
  }

  Usage usage() {
    const std::scoped_lock lock(mutex_);
    std::size_t touched = 0;
    for (const auto& [origin, arena] : arenas_) touched += arena.touched;
    return {live_, touched - live_, peak_live_};
  }

 private:
  struct Arena {
    std::size_t size;
    std::size_t touched = 0;
  };

  /// An arena has a spare byte at its end, so that its gaps never merge with those of the next.
  bool map_arena(std::size_t size) {
    std::byte* origin = system::map_pages(size + 1);
    if (origin == nullptr) return false;
    arenas_.emplace(origin, Arena{size});
    gaps_.add(origin, size);
    return true;
  }

  /// Unmaps a gap at the end of its arena. Any other gap stays mapped, but its pages go back to the system.
  void give_back(std::byte* start, std::size_t size) {
    const auto entry = std::prev(arenas_.upper_bound(start));
    auto& [origin, arena] = *entry;
    const auto offset = static_cast<std::size_t>(start - origin);
    const std::size_t first = offset == 0 ? 0 : (offset / page_ + 1) * page_;
    if (offset + size < arena.size) {
      system::discard_pages(origin + first, (offset + size) / page_ * page_ - first);
      return;
    }
    system::unmap_pages(origin, first, arena.size + 1);
    gaps_.remove(start, size);
    arena = {offset, std::min(offset, arena.touched)};
    if (offset == 0) arenas_.erase(entry);
  }

  /// Called when no gap is large enough. The large gaps go back to the system before a new arena is mapped.
  bool grow(std::size_t bytes) {
    for (const auto& [start, size] : std::map(gaps_.by_start())) {
      if (size >= smallest_given_back) give_back(start, size);
    }
    // Pages cost nothing until they are touched, except that they count against a limit on the address space.
    const std::size_t roomy = std::min(std::max(usual_arena, live_ + 2 * bytes), memory_limit() / 8);
    return (roomy > bytes && map_arena(roomy / page_ * page_ + page_)) || map_arena(bytes);
  }

  const std::size_t page_ = system::page_size();
  std::mutex mutex_;
  std::map<std::byte*, Arena> arenas_;
  Gaps gaps_;
  std::size_t live_ = 0;
  std::size_t peak_live_ = 0;
};

std::atomic<bool> has_guard_pages = false;
thread_local int give_back_scopes = 0;

void* allocate_guarded(std::size_t wanted) {
  const std::size_t page = system::page_size();
  const std::size_t bytes = (wanted + alignment - 1) / alignment * alignment;
  const std::size_t usable = (bytes + sizeof(Header) + page - 1) / page * page;
  std::byte* origin = system::map_pages(usable + page);
  if (origin == nullptr) return nullptr;
  std::byte* guard = origin + usable;
  system::protect_pages(guard, page, system::Access::none);
  std::memset(origin, 0xFF, usable);
  header_of(guard - bytes) = {origin, usable + page, Source::guarded};
  return guard - bytes;
}

}  // namespace

GiveBack::GiveBack() { ++give_back_scopes; }
GiveBack::~GiveBack() { --give_back_scopes; }

void set_guard_pages(bool is_on) { has_guard_pages = is_on; }

void* try_allocate(std::size_t bytes) {
  if (bytes > memory_limit()) return nullptr;
  if (has_guard_pages.load(std::memory_order_relaxed)) return allocate_guarded(bytes);
  if (bytes >= smallest_pooled && !has_address_sanitizer) return Pool::instance().take(bytes);
  std::size_t room = bytes + alignment;
  void* origin = std::malloc(sizeof(Header) + room);
  if (origin == nullptr) return nullptr;
  void* block = static_cast<std::byte*>(origin) + sizeof(Header);
  std::align(alignment, bytes, block, room);
  header_of(block) = {origin, bytes, Source::malloc};
  return block;
}

void* allocate(std::size_t bytes) {
  void* block = try_allocate(bytes);
  require(block != nullptr, "there is not enough memory for a tensor of {} bytes", bytes);
  return block;
}

void release(void* block) noexcept {
  if (block == nullptr) return;
  const Header header = header_of(block);
  switch (header.source) {
    case Source::malloc: std::free(header.origin); break;
    case Source::pool: Pool::instance().give(header, give_back_scopes > 0); break;
    case Source::guarded: system::unmap_pages(static_cast<std::byte*>(header.origin), 0, header.bytes); break;
  }
}

Usage usage() { return Pool::instance().usage(); }

}  // namespace kiln::detail::buffer_pool
