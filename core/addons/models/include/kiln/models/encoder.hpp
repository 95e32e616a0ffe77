#pragma once

#include "kiln/models/token_layout.hpp"

/// The parts that BERT, ViT and their kin share.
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

  /// For the `visit` of a block that has other names for the three layers.
  void visit_as(const auto& field, const char* query_name, const char* key_name, const char* value_name) {
    field(query_name, query);
    field(key_name, key);
    field(value_name, value);
    field("mode", mode);
  }

  /// Keeps the shape of `asking` [N, L, width], which are all the tokens of `x` [N, T, width] or some.
  Tensor<B, 3> forward(const Tensor<B, 3>& asking, const Tensor<B, 3>& x, const TokenLayout<B>& layout) const {
    return layout.attend(query.forward(asking), key.forward(x), value.forward(x), heads,
                         {.dropout_p = mode.training ? dropout : 0});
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

  /// Runs them in order on `x`, which has that `layout`.
  template <Backend B>
  Tensor<B, 3> forward(Tensor<B, 3> x, const TokenLayout<B>& layout, WantedTokens wanted = WantedTokens::all) const {
    for (const Block& block : layer)
      x = block.forward(std::move(x), layout, &block == &layer.back() ? wanted : WantedTokens::all);
    return layer.empty() ? layout.only(wanted, x) : x;
  }

  /// Maps `x` [N, T, width] to the result [N, width] at each first token. The texts' `lengths` take the place of the
  /// `mask`, and then no padding is computed.
  template <Backend B>
  Tensor<B, 2> at_first_token(const Tensor<B, 3>& x, const TokenMask<B>& mask = {},
                              const TextLengths& lengths = {}) const {
    detail::require(lengths.empty() || std::ssize(lengths) == x.shape()[0], "there are {} lengths for the batch {}",
                    lengths.size(), x.shape());
    const auto layout =
        lengths.empty() ? TokenLayout<B>(hiding_padding(mask)) : TokenLayout<B>(lengths, x.shape()[1], x.device());
    return layout.in_rows(forward(layout.laid_out(x), layout, WantedTokens::first));
  }
};

}  // namespace kiln::models
