#pragma once

#include <cstdint>
#include <string>

/// Link `kiln::download`.
namespace kiln::io {

/// A file on the web, and what it must be.
struct RemoteFile {
  std::string url;
  std::uint64_t size = 0;
  /// In lower-case hex.
  std::string sha256;
};

/// Makes `path` a verified copy. One that is already right is kept, and a failed download changes nothing.
void download(const RemoteFile& file, const std::string& path);

}  // namespace kiln::io
