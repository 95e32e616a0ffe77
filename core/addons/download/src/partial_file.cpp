#include "partial_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <system_error>

#include "kiln/base/error.hpp"
#include "kiln/io/lock.hpp"

namespace kiln::detail {
namespace {

[[noreturn]] void fail_on_file(std::string_view action, const std::string& path, int code = errno) {
  fail("cannot {} {}: {}", action, path, std::generic_category().message(code));
}

}  // namespace

FileLock::FileLock(const std::string& path) {
  const LockedFile file = LockedFile::open(path, /*waits=*/true);
  descriptor_ = file.descriptor;
  if (descriptor_ < 0) fail_on_file("create", path, file.error);
  if (file.error == 0) return;
  close(descriptor_);
  fail_on_file("lock", path, file.error);
}

FileLock::~FileLock() { close(descriptor_); }

PartialFile::PartialFile(std::string destination)
    : destination_(std::move(destination)),
      path_(destination_ + ".incomplete"),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666)) {
  if (descriptor_ < 0) fail_on_file("create", path_);
  size_ = static_cast<std::uint64_t>(lseek(descriptor_, 0, SEEK_END));
}

PartialFile::~PartialFile() {
  close(descriptor_);
  if (size_ == 0 && !is_committed_) unlink(path_.c_str());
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
  if (fsync(descriptor_) != 0 || std::rename(path_.c_str(), destination_.c_str()) != 0) fail_on_file("write", path_);
  is_committed_ = true;
}

}  // namespace kiln::detail
