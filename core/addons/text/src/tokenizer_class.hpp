#pragma once

#include "kiln/base/json.hpp"

namespace kiln::detail::tokenizer {

/// Which components a class of transformers builds from the config, in place of those in tokenizer.json.
enum class Family : std::uint8_t { generic, bert, byte_level, llama, t5, xlm_roberta, unknown };

/// What transformers' class of a tokenizer knows without any file.
struct TokenizerClass {
  std::string name;
  Family family = Family::unknown;
  /// The special tokens that the config need not name.
  Json usual_tokens = Json::object();
  /// The type of the post-processor that it has where its files have none.
  std::string post_processor = {};
  bool has_token_types = false;
};

/// The one that a tokenizer_config.json names.
TokenizerClass class_of(const Json& config);

}  // namespace kiln::detail::tokenizer
