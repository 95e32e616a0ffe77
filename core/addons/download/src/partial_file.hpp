#pragma once

#include "kiln/io/file.hpp"

namespace kiln::detail {

/// An exclusive `flock` on a file, as Python's `filelock` takes it. The system releases it if the process dies. It only
/// saves work: some clusters' file systems have no locks, or locks that exclude nobody.
class FileLock {
 public:
  /// Waits until the lock is free.
  explicit FileLock(const std::string& path);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  int descriptor_ = -1;
};

/// A download in progress, in a file beside `destination` that no other process writes to. Its bytes outlast a failure,
/// so that a later run resumes.
class PartialFile final : public UnfinishedFile {
 public:
  explicit PartialFile(const std::string& destination);
  ~PartialFile() override;

  /// Starts with a copy of the longest other such file of at most `most_bytes`, and deletes them all.
  void take_over_leftovers(std::uint64_t most_bytes);
  /// `commit`, also where another process has taken this download over.
  void finish();

 private:
  void append_all(const io::ByteSource& source);
};

}  // namespace kiln::detail
