#include "kiln/io/download.hpp"

#include <curl/curl.h>
#include <openssl/sha.h>

#include <array>
#include <filesystem>
#include <memory>

#include "kiln/base/error.hpp"
#include "kiln/io/file.hpp"

namespace kiln::io {
namespace {

using detail::require;

std::string sha256_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  std::string hex;
  for (const unsigned char byte : digest) hex += detail::text("{:02x}", byte);
  return hex;
}

struct Body {
  std::string bytes;
  std::uint64_t limit;

  static std::size_t append(const char* data, std::size_t, std::size_t count, void* self) {
    Body& body = *static_cast<Body*>(self);
    if (body.bytes.size() + count > body.limit) return 0;
    body.bytes.append(data, count);
    return count;
  }
};

std::string fetch(const RemoteFile& file) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  require(curl != nullptr, "libcurl cannot start");
  Body body{{}, file.size};
  body.bytes.reserve(file.size);  // so that nothing throws inside libcurl
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl.get(), CURLOPT_URL, file.url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_LIMIT, 100L);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_TIME, 30L);
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, Body::append);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &body);
  const CURLcode status = curl_easy_perform(curl.get());
  require(status != CURLE_WRITE_ERROR, "the server sends more than the {} bytes expected", file.size);
  require(status == CURLE_OK, "the download failed: {}", reason[0] != 0 ? reason.data() : curl_easy_strerror(status));
  return std::move(body.bytes);
}

}  // namespace

void download(const RemoteFile& file, const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) == file.size && sha256_of(read_file(path)) == file.sha256) return;
  const std::string bytes = detail::in_context(file.url, [&] { return fetch(file); });
  const std::string checksum = sha256_of(bytes);
  require(checksum == file.sha256, "{}: the checksum of the download is {}, but {} is expected", file.url, checksum,
          file.sha256);
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), error);
  write_file(path, bytes);
}

}  // namespace kiln::io
