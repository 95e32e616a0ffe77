#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::detail {

/// An exclusive `flock` on a file, as Python's `filelock` takes it. The system releases it if the process dies.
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

/// A download in progress, in `destination` + ".incomplete". Its bytes outlast a failure, so that a later run resumes.
class PartialFile {
 public:
  explicit PartialFile(std::string destination);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  const std::string& path() const { return path_; }
  std::uint64_t size() const { return size_; }

  void append(std::string_view bytes);
  void clear();
  /// Flushes it to disk, and renames it to the destination.
  void commit();

 private:
  std::string destination_;
  std::string path_;
  int descriptor_;
  std::uint64_t size_ = 0;
  bool is_committed_ = false;
};

}  // namespace kiln::detail
