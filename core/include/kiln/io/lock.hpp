#pragma once

namespace kiln::detail {

/// Takes the exclusive lock of an open file, until it is closed or the process ends. Returns 0 or the `errno`, which is
/// `EWOULDBLOCK` if another holds the lock and this call does not wait.
int lock_file(int descriptor, bool waits);

}  // namespace kiln::detail
