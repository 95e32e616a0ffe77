#pragma once

#include "kiln/pretrained/weights.hpp"

/// Reading and changing the members of a config.
namespace kiln::detail {

/// Null if the member is missing or null.
const Json* find_setting(const Json& json, std::string_view key);

template <class T>
T setting_or(const Json& json, std::string_view key, T fallback) {
  const Json* found = find_setting(json, key);
  return found != nullptr ? in_context(key, [&] { return from_json<T>(*found); }) : fallback;
}

/// Throws unless the member is missing, null or `implemented`.
void require_setting(const Json& json, std::string_view key, const Json& implemented);

/// `json` with the member set, or without it if `value` is null.
Json with_setting(const Json& json, std::string_view key, const Json& value);

/// What differs between the kinds of transformer.
struct TransformerFacts {
  pretrained::ModelType type;
  /// The start of the names of all tensors but the head's.
  std::string_view body;
  /// The token embedding, which a language model's head may share.
  std::string_view embedding;
  /// transformers' class for each `Head`; empty if Kiln has none.
  std::array<std::string_view, 4> classes;
  /// A classifier's last layer.
  std::string_view classifier;
};

/// Null for a model that is not one of transformers'.
const TransformerFacts* transformer_facts(pretrained::ModelType type);

/// `file` with the names that Kiln's model has, and `config` with what only the tensors tell.
pretrained::Weights normalized(pretrained::Weights weights);

}  // namespace kiln::detail
