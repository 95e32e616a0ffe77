#pragma once

#include "kiln/io/file.hpp"

namespace kiln::detail {

/// The SHA-256 digest in lower-case hex. It reads `source` in small pieces.
std::string sha256_of(const io::ByteSource& source);

}  // namespace kiln::detail
