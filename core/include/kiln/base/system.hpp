#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

/// What the standard library lacks. core/src/system has it once for POSIX and once for Windows. Paths are UTF-8, and a
/// failure sets `errno`.
namespace kiln::detail::system {

/// A descriptor, or -1. It does not wait for the writer of a pipe.
int open_to_read(const std::string& path);
/// The same for a file that must be new, to append to and to read. It may be renamed while it is open.
int create_new(const std::string& path);
/// Like `pread`, so threads may share a descriptor.
std::int64_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> out);
/// The number of bytes that were written, or -1.
std::int64_t append(int descriptor, std::span<const std::byte> bytes);
/// The size of a regular file, or -1.
std::int64_t size_of_file(int descriptor);
bool truncate(int descriptor);
/// Flushes the file to disk, and then gives it the name of `destination` in one step.
bool replace(int descriptor, const std::string& path, const std::string& destination);
void close(int descriptor);

/// An exclusive lock, which lasts until the descriptor is closed or the process ends.
struct LockedFile {
  /// -1 if the file cannot be opened.
  int descriptor;
  /// 0, or the `errno`. It is `EWOULDBLOCK` if another has the lock and the call does not wait.
  int error;
};
/// Opens or makes the file, and takes its lock.
LockedFile lock(const std::string& path, bool waits);
/// Deletes such a file and ends its lock, in such a way that no two others can both get it.
void unlock_and_remove(int descriptor, const std::string& path);

std::size_t page_size();
/// Zeros to read and write, or null.
std::byte* map_pages(std::size_t size);
/// Ends the bytes from `first` on of the `size` that are still mapped at `origin`.
void unmap_pages(std::byte* origin, std::size_t first, std::size_t size);
/// The pages stay mapped, but lose their contents and take no memory.
void discard_pages(std::byte* first, std::size_t size);
enum class Access : std::uint8_t { none, read };
void protect_pages(std::byte* first, std::size_t size, Access access);

/// Physical memory, or less under the process's resource limits.
std::size_t memory_size();
/// The columns of the terminal that standard error goes to, or 0 if it goes to none.
int terminal_width();

/// Sends the signals of `train::StopSignals` to `handler`, and back to where they went before.
void catch_stop_signals(void (*handler)(int signal));
void release_stop_signals();

}  // namespace kiln::detail::system
