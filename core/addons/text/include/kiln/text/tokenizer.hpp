#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/base/json.hpp"

namespace kiln::detail::tokenizer {

struct Pipeline;

/// Rewrites the next tokens of a text in place. It may hold some back, until it is called with `is_last`.
using DecodeStep = std::function<void(std::vector<std::string>& tokens, bool is_last)>;

}  // namespace kiln::detail::tokenizer

/// Tokenizers, sampling and files of texts.
namespace kiln::text {

/// The token ids of a text.
using Tokens = std::vector<std::int64_t>;

/// A text, or two that a model reads together, such as a query and a passage.
struct TextPair {
  std::string text;            ///< The first.
  std::string text_pair = {};  ///< The second. If it is empty, the first stands alone.
};

/// Where a token comes from. One that the tokenizer puts around the texts has the defaults.
struct Offsets {
  int text = -1;           ///< 0 for the first text of a pair, and 1 for the second.
  std::size_t begin = 0;   ///< Its first byte in that text.
  std::size_t end = 0;     ///< One past its last byte.
  std::int64_t word = -1;  ///< The number of its word in that text, as the pre-tokenizer splits it.

  bool operator==(const Offsets&) const = default;
};

/// For each byte offset into UTF-8 `text`, its end included, the same place in characters, as Python counts them.
std::vector<std::int64_t> character_offsets(std::string_view text);

/// The tokens of a `TextPair`.
struct Encoding {
  Tokens ids;    ///< Those of both texts, with the special tokens.
  Tokens types;  ///< For each id, transformers' `token_type_ids`, by which BERT tells the texts apart.
  std::vector<Offsets> offsets = {};  ///< For each id, if they were asked for.
  bool is_cut = false;                ///< Whether tokens were left out to fit `max_length`.
  std::int64_t overlap = 0;  ///< For one of `encode_windows`, how many tokens of its text the next one has too.
};

/// The options of `Tokenizer::encode`.
struct EncodeOptions {
  /// Whether to put the tokens that the model expects, such as `[CLS]` and `[SEP]`, around the text.
  bool add_special_tokens = true;
  /// The most ids to return. A longer text is cut at its `truncation_side`, but the tokens put around it are kept.
  std::optional<std::int64_t> max_length = {};
  /// Whether `encode_pair` also gives each token's place in its text.
  bool with_offsets = false;
};

/// The options of `Tokenizer::decode` and `StreamDecoder`.
struct DecodeOptions {
  bool skip_special_tokens = false;  ///< Whether to leave out the tokens that the tokenizer marks as special.
};

/// Turns text into token ids and back, like `tokenizers.Tokenizer`. It is cheap to copy, and several threads may use
/// one at once.
class Tokenizer {
 public:
  /// Reads a Hugging Face `tokenizer.json` with a BPE, WordPiece or Unigram model. `config` is the content of the
  /// `tokenizer_config.json` that goes with it, if any. As in transformers, texts are cut and padded only on request. A
  /// component or setting that Kiln does not implement is an error that names it.
  static Tokenizer from_file(const std::string& path, const Json& config = {});
  /// The same for the content of such a file.
  static Tokenizer from_json(std::string_view json, const Json& config = {});
  /// Reads the `vocab.txt` of an older BERT. `config` must have its `tokenizer_class`, which says all the rest.
  static Tokenizer from_vocabulary(const std::string& path, const Json& config);
  /// The same for the `vocab.json` and `merges.txt` of a byte-level BPE, such as GPT-2's or RoBERTa's.
  static Tokenizer from_merges(const std::string& vocabulary_path, const std::string& merges_path, const Json& config);
  /// The tokenizer whose 256 ids are the values of the bytes. It encodes any bytes, not only UTF-8.
  static Tokenizer bytes();

  /// The ids of `text`. Throws if it is not valid UTF-8.
  Tokens encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// The same for two texts. If they are too long together, the longer one is cut first.
  Encoding encode_pair(const TextPair& texts, const EncodeOptions& options = {}) const;
  /// Covers texts of any length with encodings of at most `max_length` tokens, which have their offsets. Each has a
  /// stretch of the last text, and shares `overlap` tokens of it with the next, or half if that is less. The first text
  /// of a pair is whole in each, and it throws if that leaves no room.
  std::vector<Encoding> encode_windows(const TextPair& texts, std::int64_t max_length, std::int64_t overlap) const;
  /// The text of `ids`, with U+FFFD for bytes that are not valid UTF-8. Ids that have no token are skipped, since
  /// models often have more outputs than tokens. Negative ids are an error.
  std::string decode(std::span<const std::int64_t> ids, const DecodeOptions& options = {}) const;

  /// The id of `token`, spelled as in the vocabulary, if it has one.
  std::optional<std::int64_t> id_of(std::string_view token) const;
  /// Whether the tokens inside a word are marked, as WordPiece does with `##`.
  bool marks_subwords() const;
  /// Whether generated text loses the spaces before its punctuation, as the config's `clean_up_tokenization_spaces`
  /// asks. Like transformers, Kiln never does that for a BPE, whose spaces are meant.
  bool cleans_up_spaces() const;
  /// One more than the largest id, added tokens included.
  std::int64_t vocabulary_size() const;
  /// The config's `model_max_length`, or the largest number there is.
  std::int64_t model_max_length() const;
  /// The tokens that the config names, as an object with members such as "eos_token".
  const Json& special_tokens() const;

 private:
  friend class StreamDecoder;
  explicit Tokenizer(std::shared_ptr<const detail::tokenizer::Pipeline> pipeline);
  static Tokenizer from_parsed(const Json& file, const Json& config);

  std::shared_ptr<const detail::tokenizer::Pipeline> pipeline_;
};

/// Decodes ids as they are generated, in constant time for each. The pieces are valid UTF-8, and add up to what
/// `Tokenizer::decode` gives for all the ids.
class StreamDecoder {
 public:
  /// Starts a text.
  explicit StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options = {});

  /// The text that `id` completes. It is empty while later ids could still change it.
  std::string push(std::int64_t id);
  /// The text that was held back. The next `push` starts a new text.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  DecodeOptions options_;
  std::vector<detail::tokenizer::DecodeStep> steps_;
};

}  // namespace kiln::text
