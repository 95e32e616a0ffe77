#pragma once

#include "kiln/models/transformer.hpp"

/// The parts that BERT and ViT share.
namespace kiln::models {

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

  /// Keeps the shape [N, T, width]. No token looks at padding.
  Tensor<B, 3> forward(const Tensor<B, 3>& x, const TokenMask<B>& mask = {}) const {
    const auto project = [&](const nn::Linear<B>& layer) { return split_heads(layer.forward(x), heads); };
    const AttentionMask<B> keys = mask ? AttentionMask<B>(unsqueeze(unsqueeze(*mask, 1), 1)) : AttentionMask<B>();
    return merge_heads(scaled_dot_product_attention(project(query), project(key), project(value), keys,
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
};

}  // namespace kiln::models
