#include "kiln/io/download.hpp"

#include <filesystem>

#include "http.hpp"
#include "sha256.hpp"

namespace kiln::io {
namespace {

using detail::require;

std::string fetch(const RemoteFile& file) {
  std::string bytes;
  bytes.reserve(file.size);
  const auto append = [&](const detail::HttpResponse&, std::string_view piece) {
    require(bytes.size() + piece.size() <= file.size, "the server sends more than the {} bytes expected", file.size);
    bytes += piece;
  };
  const long status = detail::http_send({.url = file.url, .follows_redirects = true, .receive = append}).status;
  require(status / 100 == 2, "the download failed: the server answers with HTTP status {}", status);
  return bytes;
}

}  // namespace

void download(const RemoteFile& file, const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) == file.size &&
      detail::in_context(path, [&] { return detail::sha256_of(InputFile(path)); }) == file.sha256)
    return;
  const std::string bytes = detail::in_context(file.url, [&] { return fetch(file); });
  const std::string checksum = detail::sha256_of(MemorySource(bytes));
  require(checksum == file.sha256, "{}: the checksum of the download is {}, but {} is expected", file.url, checksum,
          file.sha256);
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), error);
  write_file(path, bytes);
}

}  // namespace kiln::io
