#pragma once

#include "kiln/data/loader.hpp"
#include "kiln/text/tokenizer.hpp"

namespace kiln {
namespace detail {
class TokenFile;
}

namespace text {

/// Jane Austen's "Persuasion", which is in the public domain: a text to try training on.
std::string_view sample_text();

/// The options of `Corpus`.
struct CorpusOptions {
  std::optional<int> threads = {};  ///< Those that tokenize; by default `default_thread_count()`.
  /// Is told what share of the text is done, after every few megabytes.
  std::function<void(double share)> on_progress = {};
};

/// The tokens of one long text, for training a language model. They are kept in a temporary file under `TMPDIR`, so the
/// text may be larger than memory. Copies and parts share that file.
class Corpus {
 public:
  /// Tokenizes a file, with no special token added. It is read as `io::TextReader` reads it.
  static Corpus from_file(const std::string& path, const Tokenizer& tokenizer, const CorpusOptions& options = {});
  /// The same for the content of such a file.
  static Corpus from_text(std::string_view text, const Tokenizer& tokenizer, const CorpusOptions& options = {});

  /// The number of tokens.
  std::int64_t size() const { return size_; }
  /// `count` tokens from number `first` on.
  Tokens read(std::int64_t first, std::int64_t count) const;
  /// Differs if the tokens do.
  std::uint64_t fingerprint() const;

  /// The tokens to train on, and the last tenth to test on: `auto [train, test] = corpus.split()`.
  std::pair<Corpus, Corpus> split() const;

  /// Batches of `context` tokens as inputs [N, context], with the token after each as its target. Sample `i` starts at
  /// token `i * context`, and a rest too short for one is left out. With `shuffle`, each epoch also cuts elsewhere.
  data::Loader<data::Example> loader(std::int64_t context, data::LoaderOptions options = {}) const;

 private:
  Corpus(std::shared_ptr<const detail::TokenFile> file, std::int64_t first, std::int64_t size)
      : file_(std::move(file)), first_(first), size_(size) {}

  std::shared_ptr<const detail::TokenFile> file_;
  std::int64_t first_;
  std::int64_t size_;
};

}  // namespace text
}  // namespace kiln
