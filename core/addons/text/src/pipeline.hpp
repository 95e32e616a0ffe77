#pragma once

#include <unordered_set>

#include "added_tokens.hpp"
#include "model.hpp"
#include "normalizer.hpp"
#include "post_processor.hpp"
#include "pre_tokenizer.hpp"
#include "tokenizer_config.hpp"

namespace kiln::detail::tokenizer {

/// The components of a tokenizer. It cannot be copied, since the model refers to the vocabulary.
struct Pipeline {
  /// One token for each byte.
  Pipeline();
  Pipeline(const Json& file, const TokenizerConfig& config);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// The tokens of `text`, without types, and without those of the post-processor.
  text::Encoding encode(std::string_view text, bool with_offsets) const;
  /// The same for one text or for two.
  std::vector<text::Encoding> encode_each(const text::TextPair& texts, bool with_offsets) const;
  /// Passes the tokens of `ids` through `steps`, which are a copy of `decoder`.
  std::string decode(std::span<const std::int64_t> ids, const text::DecodeOptions& options,
                     std::vector<DecodeStep>& steps, bool is_last) const;
  std::optional<TokenId> id_of(std::string_view token) const;
  std::int64_t vocabulary_size() const;

  bool takes_any_bytes = false;
  bool marks_subwords = false;
  bool cleans_up_spaces = false;
  std::int64_t max_length = INT64_MAX;
  Json special_tokens = Json::object();
  Vocabulary vocabulary;
  /// The added tokens that `vocabulary` lacks. The model must not produce them.
  Vocabulary added_vocabulary;
  std::unordered_set<std::int64_t> special_ids;
  /// A normalized added token decodes to the text that it matched, which may include the space before it.
  std::unordered_map<std::int64_t, std::string> normalized_spellings;

  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  Model model;
  PostProcessor post_processor;
  std::vector<DecodeStep> decoder;

 private:
  void read_model(const Json& json);
  void read_added_token(const Json& json, bool splits_special_tokens);
};

}  // namespace kiln::detail::tokenizer
