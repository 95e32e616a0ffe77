#include "token_file.hpp"

#include <unistd.h>

#include <cstring>
#include <deque>
#include <filesystem>
#include <future>

#include "kiln/base/machine.hpp"
#include "kiln/io/bytes.hpp"
#include "kiln/io/text_file.hpp"
#include "unicode.hpp"

namespace kiln::detail {
namespace {

using kiln::text::Tokenizer;
using kiln::text::Tokens;

/// How far a tokenizer is taken to look to either side of a cut. No added token is longer.
constexpr std::size_t reach = 1024;

Tokens plain_tokens(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, {.add_special_tokens = false});
}

std::size_t character_start(std::string_view text, std::size_t offset) {
  while (offset > 0 && offset < text.size() && tokenizer::is_continuation_byte(text[offset])) --offset;
  return offset;
}

bool begins_with(const Tokens& whole, const Tokens& start) {
  return std::ranges::mismatch(start, whole).in1 == start.end();
}

/// A place near the end of `text` where what follows changes none of the tokens before it.
std::optional<std::size_t> find_cut(const Tokenizer& tokenizer, std::string_view text) {
  if (text.size() < 16 * reach) return std::nullopt;
  for (const bool needs_space : {true, false}) {
    int tries = 0;
    for (std::size_t cut = text.size() - reach; cut > text.size() - 8 * reach && tries < 32; --cut) {
      if (needs_space ? text[cut] != ' ' && text[cut] != '\n' : tokenizer::is_continuation_byte(text[cut])) continue;
      ++tries;
      const std::size_t first = character_start(text, cut - reach);
      const std::size_t last = character_start(text, cut + reach);
      if (begins_with(plain_tokens(tokenizer, text.substr(first, last - first)),
                      plain_tokens(tokenizer, text.substr(first, cut - first))))
        return cut;
    }
  }
  return std::nullopt;
}

/// The tokens of `text` after its first `lead` bytes. Those belong to the chunk before, and are there so that the
/// tokenizer does not take the cut for the start of a text.
Tokens tokens_after(const Tokenizer& tokenizer, const std::string& text, std::size_t lead) {
  Tokens tokens = plain_tokens(tokenizer, text);
  const Tokens before = lead > 0 ? plain_tokens(tokenizer, std::string_view(text).substr(0, lead)) : Tokens();
  require(begins_with(tokens, before),
          "the tokenizer looks more than {} bytes ahead, so it cannot take the text in chunks", reach);
  tokens.erase(tokens.begin(), tokens.begin() + std::ssize(before));
  return tokens;
}

[[noreturn]] void fail_on_token_file() {
  fail("cannot keep the tokens in a temporary file: {}; TMPDIR chooses its folder",
       std::generic_category().message(errno));
}

std::FILE* open_unnamed_file() {
  std::string path = std::filesystem::temp_directory_path() / "kiln-tokens-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) fail_on_token_file();
  unlink(path.c_str());
  return fdopen(descriptor, "w+b");
}

}  // namespace

TokenFile::TokenFile(const io::ByteSource& source, const Tokenizer& tokenizer, const kiln::text::CorpusOptions& options)
    : file_(open_unnamed_file(), std::fclose),
      bytes_per_token_(tokenizer.vocabulary_size() <= 1 << 8    ? 1
                       : tokenizer.vocabulary_size() <= 1 << 16 ? 2
                                                                : 4) {
  const int threads = options.threads.value_or(default_thread_count());
  std::deque<std::future<Tokens>> started;
  std::string pending;
  std::size_t lead = 0;
  for (io::TextReader reader(source); !reader.is_done();) {
    pending += reader.next();
    const std::optional<std::size_t> cut = reader.is_done() ? pending.size() : find_cut(tokenizer, pending);
    if (!cut) continue;
    started.push_back(std::async(std::launch::async, tokens_after, tokenizer, pending.substr(0, *cut), lead));
    const std::size_t kept = character_start(pending, *cut - std::min(*cut, reach));
    pending.erase(0, kept);
    lead = *cut - kept;
    for (; !started.empty() && (reader.is_done() || std::ssize(started) >= threads); started.pop_front()) {
      const Tokens tokens = started.front().get();
      append(tokens);
    }
    if (options.on_progress) options.on_progress(reader.progress());
  }
  if (std::fflush(file_.get()) != 0) fail_on_token_file();
}

void TokenFile::append(std::span<const std::int64_t> tokens) {
  std::string bytes(tokens.size() * bytes_per_token_ + sizeof(std::int64_t), '\0');
  char* next = bytes.data();
  for (const std::int64_t token : tokens) {
    std::memcpy(std::exchange(next, next + bytes_per_token_), &token, sizeof(token));  // the next one covers the rest
    fingerprint_ = (fingerprint_ + static_cast<std::uint64_t>(token) + 1) * 0x9E3779B97F4A7C15U;
  }
  if (std::fwrite(bytes.data(), bytes_per_token_, tokens.size(), file_.get()) != tokens.size()) fail_on_token_file();
  size_ += std::ssize(tokens);
}

Tokens TokenFile::read(std::int64_t first, std::int64_t count) const {
  const auto width = static_cast<std::int64_t>(bytes_per_token_);
  std::string bytes(static_cast<std::size_t>(count * width), '\0');
  if (pread(fileno(file_.get()), bytes.data(), bytes.size(), first * width) != std::ssize(bytes)) fail_on_token_file();
  Tokens tokens;
  tokens.reserve(static_cast<std::size_t>(count));
  for (std::size_t at = 0; at < bytes.size(); at += bytes_per_token_)
    tokens.push_back(static_cast<std::int64_t>(little_endian(std::string_view(bytes).substr(at, bytes_per_token_))));
  return tokens;
}

}  // namespace kiln::detail
