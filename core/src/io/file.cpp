#include "kiln/io/file.hpp"

#include <algorithm>
#include <filesystem>
#include <random>

#include "kiln/base/error.hpp"
#include "kiln/base/machine.hpp"
#include "kiln/base/system.hpp"

namespace kiln::io {
namespace {

using detail::require;

constexpr std::string_view unfinished_suffix = ".kiln-partial";

[[noreturn]] void fail_with_errno(std::string_view action) {
  detail::fail("cannot {}: {}", action, std::generic_category().message(errno));
}

void read_descriptor(int descriptor, std::uint64_t offset, std::span<std::byte> out) {
  while (!out.empty()) {
    const std::int64_t count = detail::system::read_at(descriptor, offset, out);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("read the file");
    require(count > 0, "the file became shorter while it was in use");
    offset += static_cast<std::uint64_t>(count);
    out = out.subspan(static_cast<std::size_t>(count));
  }
}

}  // namespace

void ByteSource::require_range(std::uint64_t offset, std::uint64_t length) const {
  require(offset <= size() && length <= size() - offset,
          "the file is cut short: it has {} bytes, but {} are needed from byte {} on", size(), length, offset);
}

void ByteSource::read(std::uint64_t offset, std::span<std::byte> out) const {
  require_range(offset, out.size());
  read_within(offset, out);
}

std::string ByteSource::read_text(std::uint64_t offset, std::uint64_t length) const {
  require_range(offset, length);
  require(length <= memory_limit() / 2, "{} bytes do not fit in memory", length);
  std::string text(length, '\0');
  read_within(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

InputFile::InputFile(const std::string& path) {
  std::error_code unknown;
  require(!std::filesystem::is_directory(path, unknown), "it is a folder, not a file");
  descriptor_ = detail::system::open_to_read(path);
  if (descriptor_ < 0) fail_with_errno("open the file");
  const std::int64_t size = detail::system::size_of_file(descriptor_);
  if (size < 0) {
    detail::system::close(descriptor_);
    detail::fail("it is not a regular file");
  }
  size_ = static_cast<std::uint64_t>(size);
}

InputFile::~InputFile() { detail::system::close(descriptor_); }

void InputFile::read_within(std::uint64_t offset, std::span<std::byte> out) const {
  read_descriptor(descriptor_, offset, out);
}

void MemorySource::read_within(std::uint64_t offset, std::span<std::byte> out) const {
  std::ranges::copy(detail::bytes_of(bytes_.substr(offset, out.size())), out.begin());
}

std::string read_file(const std::string& path, std::uint64_t limit) {
  return detail::in_context(path, [&] {
    const InputFile file(path);
    require(file.size() <= limit, "the file has {} bytes, but the limit is {}", file.size(), limit);
    return file.read_text(0, file.size());
  });
}

void write_file(const std::string& path, const std::vector<std::span<const std::byte>>& pieces) {
  detail::write_file_by(path, [&](detail::UnfinishedFile& file) {
    for (const std::span<const std::byte> piece : pieces) file.append(piece);
  });
}

void write_file(const std::string& path, std::string_view text) {
  write_file(path, std::vector{detail::bytes_of(text)});
}

}  // namespace kiln::io

namespace kiln::detail {

void write_file_by(const std::string& path, const std::function<void(UnfinishedFile&)>& fill) {
  in_context(path, [&] {
    // A rename would replace a link, or a device such as /dev/null, instead of writing to it.
    std::error_code is_new;
    const std::filesystem::path real = std::filesystem::canonical(path, is_new);
    require(is_new || std::filesystem::is_regular_file(real), "it exists, and is not a regular file");
    const std::string destination = is_new ? path : real.string();
    UnfinishedFile file(text("{}.{}{}", destination, unique_word(), io::unfinished_suffix), destination);
    fill(file);
    file.commit();
  });
}

std::string unique_word() {
  std::random_device source;
  return text("{:08x}{:08x}", source(), source());
}

UnfinishedFile::UnfinishedFile(std::string path, std::string destination)
    : path_(std::move(path)), destination_(std::move(destination)), descriptor_(system::create_new(path_)) {
  if (descriptor_ < 0) io::fail_with_errno("create the file");
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status old = fs::status(destination_, ignored);
  if (fs::exists(old)) fs::permissions(path_, old.permissions() & fs::perms::all, ignored);
}

UnfinishedFile::~UnfinishedFile() {
  system::close(descriptor_);
  std::error_code ignored;
  if (!is_kept_) std::filesystem::remove(path_, ignored);
}

void UnfinishedFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::int64_t written = system::append(descriptor_, bytes);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) io::fail_with_errno("write the file");
    size_ += static_cast<std::uint64_t>(written);
    bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

void UnfinishedFile::clear() {
  if (!system::truncate(descriptor_)) io::fail_with_errno("write the file");
  size_ = 0;
}

void UnfinishedFile::commit() {
  if (!system::replace(descriptor_, path_, destination_)) io::fail_with_errno("write the file");
  keep();
}

void UnfinishedFile::read_within(std::uint64_t offset, std::span<std::byte> out) const {
  io::read_descriptor(descriptor_, offset, out);
}

void remove_unfinished_files(const std::string& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == io::unfinished_suffix) std::filesystem::remove(entry.path(), ignored);
  }
}

}  // namespace kiln::detail
