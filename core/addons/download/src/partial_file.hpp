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
class PartialFile final : public io::ByteSource {
 public:
  explicit PartialFile(std::string destination);
  ~PartialFile() override;

  std::uint64_t size() const override { return size_; }

  /// Starts with a copy of the longest other such file of at most `most_bytes`, and deletes them all.
  void take_over_leftovers(std::uint64_t most_bytes);
  void append(std::string_view bytes);
  void clear();
  /// Flushes it to disk, and renames it to the destination.
  void commit();

 private:
  void append_all(const io::ByteSource& source);
  void read_within(std::uint64_t offset, std::span<std::byte> out) const override;

  std::string destination_;
  std::string path_;
  int descriptor_;
  std::uint64_t size_ = 0;
};

}  // namespace kiln::detail
