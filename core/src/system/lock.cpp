#include "kiln/io/lock.hpp"

#include <sys/file.h>

#include <cerrno>

int kiln::detail::lock_file(int descriptor, bool waits) {
  return flock(descriptor, waits ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
}
