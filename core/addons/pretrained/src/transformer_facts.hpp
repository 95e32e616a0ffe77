#pragma once

#include "base/settings.hpp"
#include "kiln/pretrained/weights.hpp"

namespace kiln::detail {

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
