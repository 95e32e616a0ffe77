#include "partial_file.hpp"

#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "kiln/base/error.hpp"
#include "kiln/base/system.hpp"

namespace kiln::detail {
namespace {

/// Tells Kiln's partial files from Python's.
constexpr std::string_view own_mark = ".kiln-";

}  // namespace

FileLock::FileLock(const std::string& path) {
  const system::LockedFile file = system::lock(path, /*waits=*/true);
  descriptor_ = file.descriptor;
  if (descriptor_ < 0) fail("cannot create {}: {}", path, std::generic_category().message(file.error));
}

FileLock::~FileLock() { system::close(descriptor_); }

PartialFile::PartialFile(const std::string& destination)
    : UnfinishedFile(text("{}{}{}.incomplete", destination, own_mark, unique_word()), destination) {}

PartialFile::~PartialFile() {
  if (size() > 0) keep();
}

// A leftover's writer may be alive. So the file is copied and not continued, and `finish` copes with losing its name.
void PartialFile::take_over_leftovers(std::uint64_t most_bytes) {
  namespace fs = std::filesystem;
  const std::string start = fs::path(destination()).filename().string() + std::string(own_mark);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::path(destination()).parent_path(), ignored)) {
    if (!entry.path().filename().string().starts_with(start) || entry.path() == path()) continue;
    try {
      if (const io::InputFile leftover(entry.path()); leftover.size() > size() && leftover.size() <= most_bytes) {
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
    append(bytes_of(source.read_text(offset, std::min(piece, source.size() - offset))));
}

void PartialFile::finish() {
  std::error_code missing;
  try {
    return commit();
  } catch (const Error&) {
    if (std::filesystem::exists(path(), missing)) throw;
  }
  if (std::filesystem::file_size(destination(), missing) == size()) return;
  PartialFile copy(destination());
  copy.append_all(*this);
  copy.finish();
}

}  // namespace kiln::detail
