#include "partial_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <system_error>

#include "kiln/base/error.hpp"
#include "kiln/io/lock.hpp"

namespace kiln::detail {
namespace {

/// Tells Kiln's partial files from Python's.
constexpr std::string_view own_mark = ".kiln-";

[[noreturn]] void fail_on_file(std::string_view action, const std::string& path, int code = errno) {
  fail("cannot {} {}: {}", action, path, std::generic_category().message(code));
}

}  // namespace

FileLock::FileLock(const std::string& path) {
  const LockedFile file = LockedFile::open(path, /*waits=*/true);
  descriptor_ = file.descriptor;
  if (descriptor_ < 0) fail_on_file("create", path, file.error);
}

FileLock::~FileLock() { close(descriptor_); }

PartialFile::PartialFile(std::string destination)
    : destination_(std::move(destination)),
      path_(text("{}{}{}.incomplete", destination_, own_mark, unique_word())),
      descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_on_file("create", path_);
}

PartialFile::~PartialFile() {
  close(descriptor_);
  if (size_ == 0) unlink(path_.c_str());
}

// A leftover's writer may be alive. So the file is copied and not continued, and `commit` copes with losing its name.
void PartialFile::take_over_leftovers(std::uint64_t most_bytes) {
  namespace fs = std::filesystem;
  const std::string start = fs::path(destination_).filename().string() + std::string(own_mark);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::path(destination_).parent_path(), ignored)) {
    if (!entry.path().filename().string().starts_with(start) || entry.path() == path_) continue;
    try {
      if (const io::InputFile leftover(entry.path()); leftover.size() > size_ && leftover.size() <= most_bytes) {
        clear();
        append_all(leftover);
      }
    } catch (const Error&) {
      clear();
      continue;  // the disk may be too full for a copy, and a later run may do better
    }
    fs::remove(entry.path(), ignored);
  }
}

void PartialFile::append_all(const io::ByteSource& source) {
  constexpr std::uint64_t piece = 1 << 20;
  for (std::uint64_t offset = 0; offset < source.size(); offset += piece)
    append(source.read_text(offset, std::min(piece, source.size() - offset)));
}

void PartialFile::read_within(std::uint64_t offset, std::span<std::byte> out) const {
  read_descriptor(descriptor_, offset, out);
}

void PartialFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_on_file("write", path_);
    size_ += static_cast<std::uint64_t>(written);
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void PartialFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) fail_on_file("write", path_);
  size_ = 0;
}

void PartialFile::commit() {
  if (fsync(descriptor_) != 0) fail_on_file("write", path_);
  if (std::rename(path_.c_str(), destination_.c_str()) == 0) return;
  if (errno != ENOENT) fail_on_file("write", path_);
  // Another process has taken this download over.
  if (std::error_code missing; std::filesystem::file_size(destination_, missing) == size_) return;
  PartialFile copy(destination_);
  copy.append_all(*this);
  copy.commit();
}

}  // namespace kiln::detail
