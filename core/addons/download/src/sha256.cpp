#include "sha256.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <memory>

#include "kiln/base/error.hpp"

namespace kiln::detail {

std::string sha256_of(const io::ByteSource& source) {
  constexpr std::uint64_t piece_size = 1 << 18;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const auto succeed = [](bool holds) { require(holds, "OpenSSL cannot compute SHA-256"); };
  succeed(context != nullptr && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1);
  std::vector<std::byte> piece;
  for (std::uint64_t offset = 0; offset < source.size(); offset += piece.size()) {
    piece.resize(std::min(piece_size, source.size() - offset));
    source.read(offset, piece);
    succeed(EVP_DigestUpdate(context.get(), piece.data(), piece.size()) == 1);
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  succeed(EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) == 1);
  std::string hex;
  for (const unsigned char byte : digest) hex += text("{:02x}", byte);
  return hex;
}

}  // namespace kiln::detail
