#pragma once

#include "kiln/models/transformer.hpp"

/// The parts that T5, BART and Whisper share.
namespace kiln::models {

/// The keys and the values that one attention layer looks at, each [N, heads, S, E].
template <class B>
using KeysAndValues = std::pair<Tensor<B, 4>, Tensor<B, 4>>;

/// What a decoder needs of the encoder's output. It is computed once for all of the decoder's steps.
template <class B>
struct Memory {
  std::vector<KeysAndValues<B>> layers = {};  ///< For the cross-attention of each.
  AttentionMask<B> mask = {};                 ///< Hides the padding of the encoder's input.
};

/// Attention with its four linear layers, over a sequence itself or over a `Memory`.
template <Backend B>
struct ProjectedAttention {
  nn::Linear<B> q_proj;              ///< To the queries.
  nn::Linear<B> k_proj;              ///< To the keys.
  nn::Linear<B> v_proj;              ///< To the values.
  nn::Linear<B> out_proj;            ///< From the merged heads.
  std::int64_t heads;                ///< Each has an equal share of those projections.
  double dropout;                    ///< Of the attention weights.
  std::optional<double> scale = {};  ///< Of the scores; by default 1 / sqrt(E).
  nn::Mode<B> mode = {};             ///< Training or evaluation.

  /// Those of `x` [N, S, width].
  KeysAndValues<B> keys_and_values(const Tensor<B, 3>& x) const {
    return {split_heads(k_proj.forward(x), heads), split_heads(v_proj.forward(x), heads)};
  }

  /// Keeps the shape of `x` [N, T, width], whose tokens look at each other. `cache` may be null.
  Tensor<B, 3> over_itself(const Tensor<B, 3>& x, const AttentionMask<B>& mask, bool is_causal,
                           nn::KeyValueCache<B>* cache) const {
    KeysAndValues<B> seen = keys_and_values(x);
    if (cache != nullptr) seen = cache->append(seen.first, seen.second);
    return attend(x, seen, mask, is_causal);
  }

  /// The same for tokens that look at one `layer` of `memory`. Each of its rows may serve several of `x`, as for beams.
  Tensor<B, 3> over_memory(const Tensor<B, 3>& x, const Memory<B>& memory, std::size_t layer) const {
    const KeysAndValues<B>& seen = memory.layers.at(layer);
    const auto sources = seen.first.size(0);
    if (x.size(0) == sources) return attend(x, seen, memory.mask, false);
    // Queries do not affect each other, so all beams of a source can stand in one row.
    const Tensor<B, 3> joined = attend(reshape(x, {sources, -1, x.size(2)}), seen, memory.mask, false);
    return reshape(joined, {x.size(0), x.size(1), x.size(2)});
  }

 private:
  Tensor<B, 3> attend(const Tensor<B, 3>& x, const KeysAndValues<B>& seen, const AttentionMask<B>& mask,
                      bool is_causal) const {
    const AttentionOptions how{
        .dropout_p = mode.training ? dropout : 0, .is_causal = is_causal, .scale = scale, .from_end = is_causal};
    const Tensor<B, 4> queries = split_heads(q_proj.forward(x), heads);
    return out_proj.forward(merge_heads(scaled_dot_product_attention(queries, seen.first, seen.second, mask, how)));
  }
};

/// What a decoder reads in order to write `ids` [N, T]: the `start` token, and all of them but the last.
template <class B>
Tensor<B, 2, Int> shifted_right(const Tensor<B, 2, Int>& ids, std::int64_t start) {
  const Tensor<B, 2, Int> longer = concat({zeros_like(slice(ids, 1, 0, 1)) + start, ids}, 1);
  return slice(longer, 1, 0, ids.size(1));
}

/// The hidden state [N, D] at each row's last `end` token, by which BART and T5 classify. A row without one has its
/// last.
template <class B>
Tensor<B, 2> at_end_token(const Tensor<B, 3>& hidden, const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask,
                          std::int64_t end) {
  const Tensor<B, 2, Bool> is_real = mask ? *mask : ids == ids;
  const Tensor<B, 2, Bool> is_end = is_real & (ids == end);
  return at_last_token(hidden, ids, TokenMask<B>(is_end | (is_real & !any(is_end, 1, keepdim))), std::nullopt);
}

/// The sizes of a `BartBlock`.
struct BartBlockOptions {
  static constexpr std::string_view type_name = "BartBlockOptions";
  std::int64_t heads;    ///< Of attention.
  std::int64_t ffn_dim;  ///< The feed-forward width.
  double layerdrop;      ///< How often a training step skips the block.
  bool is_decoder;       ///< Whether its attention is causal, and it reads a `Memory` too.
  bool norms_first;      ///< Whether a norm comes before each part, and not after its shortcut.
  bool key_bias;         ///< Whether `k_proj` has a bias, which cannot change a result.
};

/// A block of BART's or Whisper's encoder or decoder.
template <Backend B>
struct BartBlock {
  BartBlockOptions options;                                      ///< Its sizes and its kind.
  ProjectedAttention<B> self_attn;                               ///< Mixes the positions.
  nn::LayerNorm<B> self_attn_layer_norm;                         ///< Goes with it.
  nn::Linear<B> fc1;                                             ///< Widens.
  nn::Linear<B> fc2;                                             ///< Narrows again.
  nn::LayerNorm<B> final_layer_norm;                             ///< Goes with those.
  Activation activation;                                         ///< Between them.
  nn::Dropout<B> activation_dropout;                             ///< After that.
  nn::Dropout<B> dropout;                                        ///< Of what each part adds.
  std::optional<ProjectedAttention<B>> encoder_attn = {};        ///< A decoder's look at the encoder's output.
  std::optional<nn::LayerNorm<B>> encoder_attn_layer_norm = {};  ///< Goes with it.

  /// A new block for a `BartConfig` or a `WhisperConfig`.
  static BartBlock make(const auto& c, const BartBlockOptions& own) {
    const nn::LinearOptions square{c.d_model, c.d_model};
    const auto attention = [&]() -> ProjectedAttention<B> {
      return {square, {{c.d_model, c.d_model, own.key_bias}}, square, square, own.heads, c.attention_dropout};
    };
    BartBlock block{.options = own,
                    .self_attn = attention(),
                    .self_attn_layer_norm{{c.d_model}},
                    .fc1{{c.d_model, own.ffn_dim}},
                    .fc2{{own.ffn_dim, c.d_model}},
                    .final_layer_norm{{c.d_model}},
                    .activation = c.activation_function,
                    .activation_dropout{{c.activation_dropout}},
                    .dropout{{c.dropout}}};
    if (own.is_decoder) {
      block.encoder_attn = attention();
      block.encoder_attn_layer_norm = {{c.d_model}};
    }
    return block;
  }

  /// Keeps the shape [N, T, width]. A decoder's block is number `layer` of those that `memory` serves.
  Tensor<B, 3> forward(Tensor<B, 3> x, const AttentionMask<B>& mask, const Memory<B>& memory = {},
                       std::size_t layer = 0, nn::KeyValueCache<B>* cache = nullptr) const {
    const bool may_be_skipped = dropout.mode.training && options.layerdrop > 0 && cache == nullptr;
    if (may_be_skipped && next_generator().uniform() < options.layerdrop) return x;
    const auto add = [&](const nn::LayerNorm<B>& norm, const auto& part) {
      if (options.norms_first)
        x = dropout.forward(part(norm.forward(x))) + x;
      else
        x = norm.forward(dropout.forward(part(x)) + x);
    };
    add(self_attn_layer_norm,
        [&](const Tensor<B, 3>& y) { return self_attn.over_itself(y, mask, options.is_decoder, cache); });
    if (encoder_attn)
      add(*encoder_attn_layer_norm, [&](const Tensor<B, 3>& y) { return encoder_attn->over_memory(y, memory, layer); });
    add(final_layer_norm, [&](const Tensor<B, 3>& y) {
      return fc2.forward(activation_dropout.forward(activate(activation, fc1.forward(y))));
    });
    return x;
  }
};

/// The blocks of BART's or Whisper's encoder and decoder.
template <Backend B>
struct BartLayers {
  std::vector<BartBlock<B>> encoder = {};  ///< Read the input.
  std::vector<BartBlock<B>> decoder = {};  ///< Write the output.

  /// Throws unless the heads of a `BartConfig` or a `WhisperConfig` divide its width.
  static void require_valid(const auto& c) {
    require_divides("encoder_attention_heads", c.encoder_attention_heads, "d_model", c.d_model);
    require_divides("decoder_attention_heads", c.decoder_attention_heads, "d_model", c.d_model);
  }

  /// New blocks for such a config.
  static BartLayers make(const auto& c, bool norms_first, bool key_bias) {
    const BartBlockOptions reads{
        c.encoder_attention_heads, c.encoder_ffn_dim, c.encoder_layerdrop, false, norms_first, key_bias};
    const BartBlockOptions writes{
        c.decoder_attention_heads, c.decoder_ffn_dim, c.decoder_layerdrop, true, norms_first, key_bias};
    return {make_blocks<BartBlock<B>>(c.encoder_layers, c, reads),
            make_blocks<BartBlock<B>>(c.decoder_layers, c, writes)};
  }

  /// Runs the encoder's on `x` [N, S, width].
  Tensor<B, 3> encode(Tensor<B, 3> x, const AttentionMask<B>& mask = {}) const {
    for (const BartBlock<B>& block : encoder) x = block.forward(std::move(x), mask);
    return x;
  }

  /// What the decoder's need of the encoder's last `states`.
  Memory<B> memory_of(const Tensor<B, 3>& states, const AttentionMask<B>& mask = {}) const {
    Memory<B> memory{.mask = mask};
    for (const BartBlock<B>& block : decoder) memory.layers.push_back(block.encoder_attn->keys_and_values(states));
    return memory;
  }

  /// Runs the decoder's on `x` [N, T, width]. `cache` may be null.
  Tensor<B, 3> decode(Tensor<B, 3> x, const Memory<B>& memory, DecoderCache<B>* cache) const {
    for (std::size_t i = 0; i < decoder.size(); ++i)
      x = decoder[i].forward(std::move(x), {}, memory, i, cache_of_layer(cache, i));
    return x;
  }
};

}  // namespace kiln::models
