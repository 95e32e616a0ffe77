#pragma once

#include "kiln/models/transformer.hpp"

namespace kiln::models {

/// transformers' `GPT2Config`. The defaults are those of the smallest GPT-2.
struct Gpt2Config {
  static constexpr std::string_view type_name = "Gpt2Config";
  std::int64_t vocab_size = 50257;                        ///< The number of tokens.
  std::int64_t n_positions = 1024;                        ///< The longest sequence.
  std::int64_t n_embd = 768;                              ///< The width.
  std::int64_t n_layer = 12;                              ///< The number of blocks.
  std::int64_t n_head = 12;                               ///< The number of attention heads.
  std::optional<std::int64_t> n_inner = {};               ///< The feed-forward width; by default `4 * n_embd`.
  Activation activation_function = Activation::gelu_new;  ///< Of the feed-forward layers.
  double resid_pdrop = 0.1;                               ///< The dropout of what a block adds.
  double embd_pdrop = 0.1;                                ///< The dropout of the embeddings.
  double attn_pdrop = 0.1;                                ///< The dropout of attention weights.
  double layer_norm_epsilon = 1e-5;                       ///< The `eps` of the norms.
  double initializer_range = 0.02;                        ///< The deviation of new weights.
  bool tie_word_embeddings = true;                        ///< Whether the token embedding also gives the logits.
  std::optional<std::int64_t> pad_token_id = {};          ///< A token that a classifier passes over.
  Head head = Head::language_model;                       ///< Any but `token_classifier`.
  std::int64_t num_labels = 2;                            ///< A classifier's classes.
};

/// The config.json of a GPT-2 over the 256 bytes, without dropout: by default 4 layers of width 128, with 4 heads.
inline Json byte_gpt_config(const ModelSizes& sizes) {
  const std::int64_t width = sizes.width.value_or(128);
  const std::int64_t heads = sizes.heads.value_or(4);
  detail::require_usage(heads > 0 && width % heads == 0, "{} {} does not divide {} {}", detail::option("heads"), heads,
                        detail::option("width"), width);
  return Json::object({{"model_type", "gpt2"},
                       {"architectures", Json::array({"GPT2LMHeadModel"})},
                       {"vocab_size", 256},
                       {"n_positions", sizes.context},
                       {"n_embd", width},
                       {"n_layer", sizes.layers.value_or(4)},
                       {"n_head", heads},
                       {"resid_pdrop", 0.0},
                       {"embd_pdrop", 0.0},
                       {"attn_pdrop", 0.0},
                       {"bos_token_id", Json()},
                       {"eos_token_id", Json()},
                       {"kiln_tokens", "bytes"}});
}

/// GPT-2's causal self-attention.
template <Backend B>
struct Gpt2Attention {
  nn::TransposedLinear<B> c_attn;  ///< To the queries, keys and values, side by side.
  nn::TransposedLinear<B> c_proj;  ///< From the merged heads.
  std::int64_t heads;              ///< Their number.
  double dropout;                  ///< Of the attention weights.
  nn::Mode<B> mode = {};           ///< Training or evaluation.

  /// Keeps the shape [N, T, width]. `cache` may be null.
  Tensor<B, 3> forward(Tensor<B, 3> x, nn::KeyValueCache<B>* cache) const {
    const auto qkv = split(split_heads(c_attn.forward(std::move(x)), 3 * heads), heads, 1);
    const auto [k, v] = cache != nullptr ? cache->append(qkv[1], qkv[2]) : std::pair(qkv[1], qkv[2]);
    const AttentionOptions how{.dropout_p = mode.training ? dropout : 0, .is_causal = true, .from_end = true};
    return c_proj.forward(
        merge_heads(scaled_dot_product_attention(qkv[0], k, v, hiding_padding(real_keys(cache)), how)));
  }
};

/// GPT-2's feed-forward layers.
template <Backend B>
struct Gpt2Mlp {
  nn::TransposedLinear<B> c_fc;    ///< Widens.
  nn::TransposedLinear<B> c_proj;  ///< Narrows again.
  Activation activation;           ///< Between the two.

  /// Keeps the shape [N, T, width].
  Tensor<B, 3> forward(Tensor<B, 3> x) const {
    return c_proj.forward(activate(activation, c_fc.forward(std::move(x))));
  }
};

/// Attention and feed-forward layers, each after a norm and with a shortcut around it.
template <Backend B>
struct Gpt2Block {
  nn::LayerNorm<B> ln_1;   ///< Before `attn`.
  Gpt2Attention<B> attn;   ///< Mixes the positions.
  nn::LayerNorm<B> ln_2;   ///< Before `mlp`.
  Gpt2Mlp<B> mlp;          ///< Works on each position.
  nn::Dropout<B> dropout;  ///< Of what each adds.

  /// A new block.
  static Gpt2Block make(const Gpt2Config& c) {
    const std::int64_t inner = c.n_inner.value_or(4 * c.n_embd);
    return {.ln_1{{c.n_embd, c.layer_norm_epsilon}},
            .attn{{{c.n_embd, 3 * c.n_embd}}, {{c.n_embd, c.n_embd}}, c.n_head, c.attn_pdrop},
            .ln_2{{c.n_embd, c.layer_norm_epsilon}},
            .mlp{{{c.n_embd, inner}}, {{inner, c.n_embd}}, c.activation_function},
            .dropout{{c.resid_pdrop}}};
  }

  /// Keeps the shape [N, T, width].
  Tensor<B, 3> forward(Tensor<B, 3> x, nn::KeyValueCache<B>* cache) const {
    x = dropout.forward(attn.forward(ln_1.forward(x), cache)) + x;
    return dropout.forward(mlp.forward(ln_2.forward(x))) + x;
  }
};

/// GPT-2 without a head.
template <Backend B>
struct Gpt2Body {
  nn::Embedding<B> wte;         ///< Of tokens.
  nn::Embedding<B> wpe;         ///< Of positions.
  nn::Dropout<B> drop;          ///< Of their sum.
  std::vector<Gpt2Block<B>> h;  ///< The blocks.
  nn::LayerNorm<B> ln_f;        ///< After the last.
};

/// transformers' `GPT2LMHeadModel`, `GPT2ForSequenceClassification` and `GPT2Model`.
template <Backend B>
struct Gpt2 {
  using Config = Gpt2Config;      ///< What `make` takes.
  using Cache = DecoderCache<B>;  ///< What `hidden_states` continues.
  /// It writes several texts at once, since it passes over the padding of `KeyValueCache::joined`.
  static constexpr bool reads_joined_caches = true;

  Config config;                              ///< Its sizes and settings.
  Gpt2Body<B> transformer;                    ///< All but the head.
  std::optional<nn::Linear<B>> lm_head = {};  ///< To the tokens' logits, unless the embedding is tied.
  std::optional<nn::Linear<B>> score = {};    ///< To a classifier's logits.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const TransformersNames names{.classes = {{"GPT2Model", Head::none},
                                              {"GPT2LMHeadModel", Head::language_model, {"lm_head"}},
                                              {"GPT2ForSequenceClassification", Head::classifier, {"score"}}},
                                  .body = "transformer",
                                  .tied = {{"transformer.wte.weight", "lm_head.weight"}},
                                  .unused = {"*.attn.bias", "*.attn.masked_bias"},
                                  .is_decoder = true,
                                  .ties_embedding = true,
                                  .tokenizer_class = "GPT2Tokenizer"};
    return {{.name = "gpt",
             .model_type = "gpt2",
             .input = Input::text,
             .last_layer = "score",
             .transformers = names,
             .new_config = byte_gpt_config}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    require_setting(json, "scale_attn_weights", true);
    require_setting(json, "scale_attn_by_inverse_layer_idx", false);
    read_fields(with_aliases(json, {{"n_embd", "hidden_size"},
                                    {"n_head", "num_attention_heads"},
                                    {"n_layer", "num_hidden_layers"},
                                    {"n_positions", "max_position_embeddings"}}),
                c);
    require_full_attention(json, c.n_positions);
    require_divides("n_head", c.n_head, "n_embd", c.n_embd);
  }

  /// A new model.
  static Gpt2 make(const Config& c) {
    Gpt2 model{c,
               {.wte{{c.vocab_size, c.n_embd}},
                .wpe{{c.n_positions, c.n_embd}},
                .drop{{c.embd_pdrop}},
                .h = make_blocks<Gpt2Block<B>>(c.n_layer, c),
                .ln_f{{c.n_embd, c.layer_norm_epsilon}}}};
    if (c.head == Head::language_model && !c.tie_word_embeddings) model.lm_head = {{c.n_embd, c.vocab_size, false}};
    if (c.head == Head::classifier) model.score = {{c.n_embd, c.num_labels, false}};
    model = initialized(std::move(model), c.initializer_range);
    // Each block adds twice to the stream, so what it adds starts smaller in a deeper model.
    const double small = c.initializer_range / std::sqrt(2 * static_cast<double>(c.n_layer));
    for (Gpt2Block<B>& block : model.transformer.h) {
      nn::init::normal(block.attn.c_proj.weight, 0, small);
      nn::init::normal(block.mlp.c_proj.weight, 0, small);
    }
    return model;
  }

  /// The longest sequence.
  std::int64_t context_length() const { return config.n_positions; }

  /// Maps token ids [N, T] to [N, T, width]. With a `cache`, they follow the tokens of earlier calls.
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, Cache* cache = nullptr) const {
    const auto& [wte, wpe, drop, blocks, ln_f] = transformer;
    const auto positions = token_positions(ids, tokens_seen(cache, blocks.size()), config.vocab_size, context_length());
    const nn::KeyValueCache<B>* first = cache_of_layer(cache, 0);
    Tensor<B, 3> x = wte.forward(ids);
    x = drop.forward(is_padded(first) ? x + wpe.forward(own_positions(positions, *first)) : x + wpe.forward(positions));
    for (std::size_t i = 0; i < blocks.size(); ++i) x = blocks[i].forward(std::move(x), cache_of_layer(cache, i));
    return ln_f.forward(x);
  }

  /// [vocab_size, width]: what maps a hidden state to the next token's logits.
  const Tensor<B, 2>& output_weight() const {
    return config.tie_word_embeddings ? transformer.wte.weight : required_head(lm_head, Head::language_model).weight;
  }
  /// Maps hidden states [N, T, width] to the next tokens' logits [N, T, vocab_size].
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const {
    return lm_head ? lm_head->forward(hidden) : linear(hidden, output_weight());
  }
  /// Maps token ids [N, T] to those logits.
  Tensor<B, 3> forward(const Tensor<B, 2, Int>& ids) const { return token_logits(hidden_states(ids)); }

  /// Maps token ids [N, T], padded at the end, to a classifier's logits [N, num_labels].
  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    return required_head(score, Head::classifier)
        .forward(at_last_token(hidden_states(ids), ids, mask, config.pad_token_id));
  }
};

}  // namespace kiln::models
