#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "kiln/base/system.hpp"

namespace kiln::detail::system {
namespace {

/// As on POSIX, others may do anything to a file while it is open.
constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

int failure() {
  errno = std::system_category().default_error_condition(static_cast<int>(GetLastError())).value();
  return -1;
}

HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)); }

int open_with(const std::string& path, DWORD access, DWORD sharing, DWORD creation) {
  HANDLE file = CreateFileW(std::filesystem::path(path).c_str(), access, sharing, nullptr, creation, 0, nullptr);
  return file != INVALID_HANDLE_VALUE ? _open_osfhandle(reinterpret_cast<std::intptr_t>(file), _O_BINARY) : failure();
}

/// One call counts in 32 bits.
DWORD piece_of(std::size_t bytes) { return static_cast<DWORD>(std::min<std::size_t>(bytes, 1U << 30U)); }

OVERLAPPED at_offset(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32U);
  return place;
}

}  // namespace

int open_to_read(const std::string& path) { return open_with(path, GENERIC_READ, share_all, OPEN_EXISTING); }

int create_new(const std::string& path) { return open_with(path, GENERIC_READ | GENERIC_WRITE, share_all, CREATE_NEW); }

std::int64_t read_at(int descriptor, std::uint64_t offset, std::span<std::byte> out) {
  OVERLAPPED place = at_offset(offset);
  DWORD count = 0;
  if (ReadFile(handle_of(descriptor), out.data(), piece_of(out.size()), &count, &place) != 0) return count;
  return GetLastError() == ERROR_HANDLE_EOF ? 0 : failure();
}

std::int64_t append(int descriptor, std::span<const std::byte> bytes) {
  constexpr std::uint64_t end_of_file = UINT64_MAX;
  OVERLAPPED place = at_offset(end_of_file);
  DWORD count = 0;
  if (WriteFile(handle_of(descriptor), bytes.data(), piece_of(bytes.size()), &count, &place) != 0) return count;
  return failure();
}

std::int64_t size_of_file(int descriptor) {
  return GetFileType(handle_of(descriptor)) == FILE_TYPE_DISK ? _filelengthi64(descriptor) : -1;
}

bool truncate(int descriptor) { return _chsize_s(descriptor, 0) == 0; }

bool replace(int descriptor, const std::string& path, const std::string& destination) {
  const bool is_done = FlushFileBuffers(handle_of(descriptor)) != 0 &&
                       MoveFileExW(std::filesystem::path(path).c_str(), std::filesystem::path(destination).c_str(),
                                   MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) != 0;
  if (!is_done) failure();
  return is_done;
}

void close(int descriptor) { _close(descriptor); }

// Nobody can delete the file while another has it open, so a lock is always on the file that has the name.
LockedFile lock(const std::string& path, bool waits) {
  const int descriptor = open_with(path, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, OPEN_ALWAYS);
  if (descriptor < 0) return {-1, errno};
  OVERLAPPED place = at_offset(0);
  const DWORD how = LOCKFILE_EXCLUSIVE_LOCK | (waits ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  if (LockFileEx(handle_of(descriptor), how, 0, 1, 0, &place) != 0) return {descriptor, 0};
  if (GetLastError() == ERROR_LOCK_VIOLATION) return {descriptor, EWOULDBLOCK};
  failure();
  return {descriptor, errno};
}

void unlock_and_remove(int descriptor, const std::string& path) {
  close(descriptor);
  DeleteFileW(std::filesystem::path(path).c_str());
}

}  // namespace kiln::detail::system
