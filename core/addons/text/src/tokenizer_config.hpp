#pragma once

#include "kiln/base/json.hpp"

namespace kiln::detail::tokenizer {

/// A tokenizer.json as transformers sets it up from a tokenizer_config.json, which overrules it.
struct TokenizerConfig {
  /// `config` is null if there is none.
  TokenizerConfig(const Json& file, const Json& config);

  /// An object with the "normalizer", "pre_tokenizer", "post_processor" and "decoder".
  Json components = Json::object();
  /// In the form of tokenizer.json's, but only that file's own have an "id".
  std::vector<Json> added_tokens;
  /// An object with members such as "eos_token".
  Json special_tokens = Json::object();
  /// Whether a special token in a text is read as any other text.
  bool splits_special_tokens = false;
  bool cleans_up_spaces = false;
  bool cuts_start = false;
  bool has_token_types = true;
  std::int64_t max_length = INT64_MAX;
};

}  // namespace kiln::detail::tokenizer
