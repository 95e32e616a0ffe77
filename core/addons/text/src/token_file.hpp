#pragma once

#include <cstdio>

#include "kiln/io/file.hpp"
#include "kiln/text/corpus.hpp"

namespace kiln::detail {

/// A text's tokens in a file that has no name, and so goes away with the process.
class TokenFile {
 public:
  /// Tokenizes `source` in chunks, on several threads, with the result of tokenizing it whole.
  TokenFile(const io::ByteSource& source, const kiln::text::Tokenizer& tokenizer,
            const kiln::text::CorpusOptions& options);

  std::int64_t size() const { return size_; }
  std::uint64_t fingerprint() const { return fingerprint_; }
  kiln::text::Tokens read(std::int64_t first, std::int64_t count) const;

 private:
  void append(std::span<const std::int64_t> tokens);

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::size_t bytes_per_token_;
  std::int64_t size_ = 0;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace kiln::detail
