#pragma once

#include "kiln/models/transformer.hpp"

/// The parts that BERT, ViT and their kin share.
namespace kiln::models {

/// The tokens whose result is wanted. A classifier reads only the first, so its last block skips the others.
enum class WantedTokens : std::uint8_t {
  all,    ///< Gives [N, T, width].
  first,  ///< Gives [N, 1, width].
};

/// Those tokens of `x` [N, T, width].
template <Backend B>
Tensor<B, 3> only(WantedTokens wanted, const Tensor<B, 3>& x) {
  return wanted == WantedTokens::all ? x : slice(x, 1, 0, 1);
}

/// Self-attention in which every token sees all others, up to the merged heads.
template <Backend B>
struct EncoderAttention {
  nn::Linear<B> query;    ///< To the queries.
  nn::Linear<B> key;      ///< To the keys.
  nn::Linear<B> value;    ///< To the values.
  std::int64_t heads;     ///< Their number.
  double dropout;         ///< Of the attention weights.
  nn::Mode<B> mode = {};  ///< Training or evaluation.

  /// A new layer for a `BertConfig` or a `VitConfig`.
  static EncoderAttention make(const auto& c, bool bias = true) {
    const nn::LinearOptions square{c.hidden_size, c.hidden_size, bias};
    return {square, square, square, c.num_attention_heads, c.attention_probs_dropout_prob};
  }

  /// For the `visit` of a block that has other names for the three layers.
  void visit_as(const auto& field, const char* query_name, const char* key_name, const char* value_name) {
    field(query_name, query);
    field(key_name, key);
    field(value_name, value);
    field("mode", mode);
  }

  /// Keeps the shape of `asking` [N, L, width], which are all the tokens of `x` [N, T, width] or some.
  Tensor<B, 3> forward(const Tensor<B, 3>& asking, const Tensor<B, 3>& x, const AttentionMask<B>& mask = {}) const {
    const auto project = [&](const nn::Linear<B>& layer, const Tensor<B, 3>& tokens) {
      return split_heads(layer.forward(tokens), heads);
    };
    return merge_heads(scaled_dot_product_attention(project(query, asking), project(key, x), project(value, x), mask,
                                                    {.dropout_p = mode.training ? dropout : 0}));
  }
};

/// A linear layer under the name `dense`, as transformers nests them.
template <Backend B>
struct Dense {
  nn::Linear<B> dense;  ///< The layer.
};

/// Blocks under the name `layer`.
template <class Block>
struct Encoder {
  std::vector<Block> layer;  ///< The blocks.

  /// Runs them in order on `x` [N, T, width]. Each also gets the `mask`, if there is one.
  template <Backend B>
  Tensor<B, 3> forward(Tensor<B, 3> x, WantedTokens wanted, const auto&... mask) const {
    for (const Block& block : layer)
      x = block.forward(std::move(x), mask..., &block == &layer.back() ? wanted : WantedTokens::all);
    return layer.empty() ? only(wanted, x) : x;
  }
};

}  // namespace kiln::models
