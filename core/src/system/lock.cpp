#include "kiln/io/lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace kiln::detail {
namespace {

bool is_same_file(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

}  // namespace

LockedFile LockedFile::open(const std::string& path, bool waits) {
  while (true) {
    const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor < 0) return {-1, errno};
    const int error = flock(descriptor, waits ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    // The holder before may have deleted the file, and a lock on a deleted file excludes nobody.
    if (error == 0 ? is_same_file(descriptor, path) : error != EINTR) return {descriptor, error};
    close(descriptor);
  }
}

}  // namespace kiln::detail
