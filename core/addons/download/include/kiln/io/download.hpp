#pragma once

#include <cstdint>
#include <string>

/// Downloading files with a checksum. Link `kiln::download`.
namespace kiln::io {

/// A file on the web, with its expected size and checksum.
struct RemoteFile {
  std::string url;         ///< An HTTP or HTTPS address.
  std::uint64_t size = 0;  ///< In bytes. A longer download is aborted.
  std::string sha256;      ///< The SHA-256 digest, in lower-case hex.
};

/// Downloads `file` to `path` and verifies it, unless `path` already has the right checksum. A failed download changes
/// nothing.
void download(const RemoteFile& file, const std::string& path);

}  // namespace kiln::io
