#pragma once

#include <string>

namespace kiln::detail {

/// Opens or makes the file at `path`, and takes its exclusive lock, until the descriptor is closed or the process ends.
/// It is a file that is open for writing, since NFS locks no other.
struct LockedFile {
  /// -1 if the file cannot be opened.
  int descriptor;
  /// 0, or the `errno`. It is `EWOULDBLOCK` if another process has the lock and the call does not wait.
  int error;

  static LockedFile open(const std::string& path, bool waits);
};

}  // namespace kiln::detail
