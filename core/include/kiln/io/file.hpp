#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::io {

/// Bytes that can be read from any offset, from several threads at once. Errors do not name the file; callers do.
class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  /// The number of bytes.
  virtual std::uint64_t size() const = 0;

  /// Fills `out` with the bytes from `offset` on. Throws if there are too few.
  void read(std::uint64_t offset, std::span<std::byte> out) const;
  /// The `length` bytes from `offset` on, as a string. Throws if there are too few.
  std::string read_text(std::uint64_t offset, std::uint64_t length) const;

 private:
  void require_range(std::uint64_t offset, std::uint64_t length) const;
  virtual void read_within(std::uint64_t offset, std::span<std::byte> out) const = 0;
};

/// A file that is open for reading.
class InputFile final : public ByteSource {
 public:
  /// Opens `path`, or throws.
  explicit InputFile(const std::string& path);
  ~InputFile() override;
  /// The file's size in bytes when it was opened.
  std::uint64_t size() const override { return size_; }

 private:
  void read_within(std::uint64_t offset, std::span<std::byte> out) const override;

  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

/// A view of bytes that must outlive it.
class MemorySource final : public ByteSource {
 public:
  /// Refers to `bytes` without copying them.
  explicit MemorySource(std::string_view bytes) : bytes_(bytes) {}
  /// The number of bytes.
  std::uint64_t size() const override { return bytes_.size(); }

 private:
  void read_within(std::uint64_t offset, std::span<std::byte> out) const override;

  std::string_view bytes_;
};

/// The whole file. Throws if it is longer than `limit` bytes.
std::string read_file(const std::string& path, std::uint64_t limit = UINT64_MAX);

/// Replaces the file atomically by the concatenated `pieces`: writes a temporary file beside `path`, flushes it to disk
/// and renames it. After a crash, `path` holds either all its old bytes or all the new ones.
void write_file(const std::string& path, const std::vector<std::span<const std::byte>>& pieces);
/// Replaces the file atomically by `text`.
void write_file(const std::string& path, std::string_view text);

}  // namespace kiln::io

namespace kiln::detail {

/// For the name of a temporary file. A process's number would not do, since machines that share a folder repeat them.
std::string unique_word();

/// A new file that takes the place of another once it is whole.
class UnfinishedFile : public io::ByteSource {
 public:
  /// `path` must not exist, and must be in the folder of `destination`, whose permissions it gets.
  UnfinishedFile(std::string path, std::string destination);
  /// Deletes the file, unless it was committed or is kept.
  ~UnfinishedFile() override;

  std::uint64_t size() const override { return size_; }
  const std::string& path() const { return path_; }
  const std::string& destination() const { return destination_; }

  void append(std::span<const std::byte> bytes);
  void clear();
  /// Flushes it to disk, and renames it to the destination.
  void commit();
  void keep() { is_kept_ = true; }

 private:
  void read_within(std::uint64_t offset, std::span<std::byte> out) const override;

  std::string path_;
  std::string destination_;
  int descriptor_;
  std::uint64_t size_ = 0;
  bool is_kept_ = false;
};

/// Deletes the temporary files that writers left in `folder` when they were killed.
void remove_unfinished_files(const std::string& folder);

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// `io::write_file` for the bytes that `fill` appends.
void write_file_by(const std::string& path, const std::function<void(UnfinishedFile&)>& fill);

}  // namespace kiln::detail
