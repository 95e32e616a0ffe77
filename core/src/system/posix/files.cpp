#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "kiln/base/system.hpp"

namespace kiln::detail::system {
namespace {

bool is_same_file(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

}  // namespace

int open_to_read(const std::string& path) { return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

int create_new(const std::string& path) {
  return open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
}

std::int64_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> out) {
  return pread(descriptor, out.data(), out.size(), static_cast<off_t>(offset));
}

std::int64_t append(int descriptor, std::span<const std::byte> bytes) {
#ifdef SYNC_FILE_RANGE_WRITE
  // The disk works on the earlier pieces of a large file meanwhile, so `replace` has little left to wait for.
  constexpr std::size_t large_piece = 1 << 20;
  if (bytes.size() >= large_piece) sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
  return write(descriptor, bytes.data(), bytes.size());
}

std::int64_t size_of_file(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

bool truncate(int descriptor) { return ftruncate(descriptor, 0) == 0; }

bool replace(int descriptor, const std::string& path, const std::string& destination) {
  return fsync(descriptor) == 0 && std::rename(path.c_str(), destination.c_str()) == 0;
}

void close(int descriptor) { ::close(descriptor); }

// The file is open for writing, since NFS locks no other.
LockedFile lock(const std::string& path, bool waits) {
  while (true) {
    const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor < 0) return {-1, errno};
    const int error = flock(descriptor, waits ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    // The holder before may have deleted the file, and a lock on a deleted file excludes nobody.
    if (error == 0 ? is_same_file(descriptor, path) : error != EINTR) return {descriptor, error};
    close(descriptor);
  }
}

void unlock_and_remove(int descriptor, const std::string& path) {
  unlink(path.c_str());
  close(descriptor);
}

}  // namespace kiln::detail::system
