#pragma once

#include "kiln/autodiff/checkpoint.hpp"
#include "kiln/models/transformer.hpp"

namespace kiln::models {

/// transformers' `LlamaConfig`, with the few settings by which Qwen2, Qwen3 and Mistral differ. The defaults are those
/// of Llama 7B.
struct LlamaConfig {
  static constexpr std::string_view type_name = "LlamaConfig";
  std::int64_t vocab_size = 32000;                       ///< The number of tokens.
  std::int64_t hidden_size = 4096;                       ///< The width.
  std::int64_t intermediate_size = 11008;                ///< The feed-forward width.
  std::int64_t num_hidden_layers = 32;                   ///< The number of blocks.
  std::int64_t num_attention_heads = 32;                 ///< The number of query heads.
  std::optional<std::int64_t> num_key_value_heads = {};  ///< By default as many.
  std::optional<std::int64_t> head_dim = {};             ///< By default `hidden_size / num_attention_heads`.
  Activation hidden_act = Activation::silu;              ///< Of the feed-forward gate.
  std::int64_t max_position_embeddings = 2048;           ///< The longest sequence.
  double rms_norm_eps = 1e-6;                            ///< The `eps` of the norms.
  RopeOptions rope = {};                                 ///< The rotary embedding's frequencies.
  bool attention_bias = false;                           ///< Whether attention's four projections have biases.
  bool qkv_bias = false;                                 ///< Whether the first three have, as in Qwen2.
  bool mlp_bias = false;                                 ///< Whether the feed-forward layers have.
  bool qk_norm = false;                             ///< Whether each head's queries and keys get a norm, as in Qwen3.
  double attention_dropout = 0;                     ///< The dropout of attention weights.
  double initializer_range = 0.02;                  ///< The deviation of new weights.
  bool tie_word_embeddings = false;                 ///< Whether the token embedding also gives the logits.
  std::optional<std::int64_t> pad_token_id = {};    ///< Is not trained, and a classifier passes over it.
  Head head = Head::language_model;                 ///< Any but `token_classifier`.
  std::int64_t num_labels = 2;                      ///< A classifier's classes.
  std::optional<std::int64_t> sliding_window = {};  ///< How many tokens each one sees, with itself, as in Mistral.
};

/// Causal self-attention with rotary positions, in which several query heads may share their keys and values.
template <Backend B>
struct LlamaAttention {
  nn::Linear<B> q_proj;                       ///< To the queries.
  nn::Linear<B> k_proj;                       ///< To the keys.
  nn::Linear<B> v_proj;                       ///< To the values.
  nn::Linear<B> o_proj;                       ///< From the merged heads.
  std::int64_t heads;                         ///< Of the queries.
  std::int64_t key_heads;                     ///< Of the keys and values.
  RopeOptions rope_options;                   ///< The frequencies.
  double dropout;                             ///< Of the attention weights.
  std::optional<std::int64_t> window;         ///< How many keys a query sees at most.
  std::optional<nn::RMSNorm<B>> q_norm = {};  ///< Of each head's queries.
  std::optional<nn::RMSNorm<B>> k_norm = {};  ///< Of each head's keys.
  nn::Mode<B> mode = {};                      ///< Training or evaluation.

  /// A new layer.
  static LlamaAttention make(const LlamaConfig& c) {
    const std::int64_t heads = c.num_attention_heads;
    const std::int64_t key_heads = c.num_key_value_heads.value_or(heads);
    const std::int64_t width = c.head_dim.value_or(c.hidden_size / heads);
    const bool bias = c.attention_bias || c.qkv_bias;
    LlamaAttention layer{.q_proj{{c.hidden_size, heads * width, bias}},
                         .k_proj{{c.hidden_size, key_heads * width, bias}},
                         .v_proj{{c.hidden_size, key_heads * width, bias}},
                         .o_proj{{heads * width, c.hidden_size, c.attention_bias}},
                         .heads = heads,
                         .key_heads = key_heads,
                         .rope_options = c.rope,
                         .dropout = c.attention_dropout,
                         .window = c.sliding_window};
    if (c.qk_norm) {
      layer.q_norm = {{width, c.rms_norm_eps}};
      layer.k_norm = {{width, c.rms_norm_eps}};
    }
    return layer;
  }

  /// Keeps the shape [N, T, width]. `cache` may be null.
  Tensor<B, 3> forward(const Tensor<B, 3>& x, const Tensor<B, 1, Int>& positions, nn::KeyValueCache<B>* cache) const {
    const auto turned = [&](Tensor<B, 4> y, const std::optional<nn::RMSNorm<B>>& norm) {
      if (norm) y = norm->forward(y);
      if (is_padded(cache)) return rope(std::move(y), unsqueeze(own_positions(positions, *cache), 1), rope_options);
      return rope(std::move(y), positions, rope_options);
    };
    const Tensor<B, 4> q = turned(split_heads(q_proj.forward(x), heads), q_norm);
    Tensor<B, 4> k = turned(split_heads(k_proj.forward(x), key_heads), k_norm);
    Tensor<B, 4> v = split_heads(v_proj.forward(x), key_heads);
    if (cache != nullptr) std::tie(k, v) = cache->append(k, v);
    const TokenMask<B> real = real_keys(cache);
    AttentionMask<B> mask = hiding_padding(real);
    if (window && k.size(2) > *window) {
      // No query sees the keys before the first one's window.
      const auto first_seen = sym_max(k.size(2) - q.size(2) - *window + 1, 0);
      k = slice(k, 2, first_seen);
      v = slice(v, 2, first_seen);
      const Tensor<B, 2, Bool> is_near = key_distances<B>(q.size(2), k.size(2), x.device()) > -*window;
      mask = is_near;
      if (real) mask = unsqueeze(unsqueeze(slice(*real, 1, first_seen), 1) & unsqueeze(is_near, 0), 1);
    }
    const AttentionOptions how{.dropout_p = mode.training ? dropout : 0, .is_causal = true, .from_end = true};
    return o_proj.forward(merge_heads(scaled_dot_product_attention(q, k, v, mask, how)));
  }
};

/// Gated feed-forward layers.
template <Backend B>
struct LlamaMlp {
  nn::Linear<B> gate_proj;  ///< Widens, for the gate.
  nn::Linear<B> up_proj;    ///< Widens.
  nn::Linear<B> down_proj;  ///< Narrows their product.
  Activation activation;    ///< Of the gate.

  /// Keeps the shape [N, T, width].
  Tensor<B, 3> forward(const Tensor<B, 3>& x) const {
    return down_proj.forward(activate(activation, gate_proj.forward(x)) * up_proj.forward(x));
  }
};

/// Attention and feed-forward layers, each after a norm and with a shortcut around it.
template <Backend B>
struct LlamaBlock {
  LlamaAttention<B> self_attn;              ///< Mixes the positions.
  LlamaMlp<B> mlp;                          ///< Works on each position.
  nn::RMSNorm<B> input_layernorm;           ///< Before `self_attn`.
  nn::RMSNorm<B> post_attention_layernorm;  ///< Before `mlp`.

  /// A new block.
  static LlamaBlock make(const LlamaConfig& c) {
    const nn::LinearOptions up{c.hidden_size, c.intermediate_size, c.mlp_bias};
    return {.self_attn = LlamaAttention<B>::make(c),
            .mlp{up, up, {{c.intermediate_size, c.hidden_size, c.mlp_bias}}, c.hidden_act},
            .input_layernorm{{c.hidden_size, c.rms_norm_eps}},
            .post_attention_layernorm{{c.hidden_size, c.rms_norm_eps}}};
  }

  /// Keeps the shape [N, T, width].
  Tensor<B, 3> forward(Tensor<B, 3> x, const Tensor<B, 1, Int>& positions, nn::KeyValueCache<B>* cache) const {
    x = self_attn.forward(input_layernorm.forward(x), positions, cache) + x;
    return mlp.forward(post_attention_layernorm.forward(x)) + x;
  }
};

/// Llama without a head.
template <Backend B>
struct LlamaBody {
  nn::Embedding<B> embed_tokens;      ///< Of tokens.
  std::vector<LlamaBlock<B>> layers;  ///< The blocks.
  nn::RMSNorm<B> norm;                ///< After the last.
};

/// transformers' `LlamaForCausalLM`, `LlamaForSequenceClassification` and `LlamaModel`, and the same of Qwen2, Qwen3
/// and Mistral.
template <Backend B>
struct Llama {
  using Config = LlamaConfig;     ///< What `make` takes.
  using Cache = DecoderCache<B>;  ///< What `hidden_states` continues.
  /// It writes several texts at once, since it passes over the padding of `KeyValueCache::joined`.
  static constexpr bool reads_joined_caches = true;

  Config config;                              ///< Its sizes and settings.
  LlamaBody<B> model;                         ///< All but the head.
  std::optional<nn::Linear<B>> lm_head = {};  ///< To the tokens' logits, unless the embedding is tied.
  std::optional<nn::Linear<B>> score = {};    ///< To a classifier's logits.

  /// Its rows in the registry.
  static std::vector<Architecture> architectures() {
    const auto row = [](const std::string& name, const std::string& model_type, const std::string& prefix) {
      const TransformersNames names{.classes = {{prefix + "Model", Head::none},
                                                {prefix + "ForCausalLM", Head::language_model, {"lm_head"}},
                                                {prefix + "ForSequenceClassification", Head::classifier, {"score"}}},
                                    .body = "model",
                                    .tied = {{"model.embed_tokens.weight", "lm_head.weight"}},
                                    .unused = {"*.rotary_emb.inv_freq"},
                                    .is_decoder = true,
                                    .tokenizer_class = prefix.starts_with("Qwen") ? "Qwen2Tokenizer" : "",
                                    // Published Qwen2 models name wrong classes, so transformers does not believe them.
                                    .overrules_tokenizer_class = model_type == "qwen2"};
      return Architecture{
          .name = name, .model_type = model_type, .input = Input::text, .last_layer = "score", .transformers = names};
    };
    return {row("llama", "llama", "Llama"), row("llama", "qwen2", "Qwen2"), row("qwen3", "qwen3", "Qwen3"),
            row("mistral", "mistral", "Mistral")};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    const std::string& type = json.at("model_type").string();
    const bool is_qwen = type == "qwen2" || type == "qwen3";
    if (is_qwen) c.max_position_embeddings = 32768;
    if (type == "qwen3") c.head_dim = 128;
    if (type == "mistral") std::tie(c.max_position_embeddings, c.num_key_value_heads) = std::pair(131072, 8);
    // Qwen always names a window, and has a setting for whether it is used.
    if (is_qwen) require_setting(json, "use_sliding_window", false);
    const Json windowless = detail::with_setting(json, "sliding_window", Json());
    read_fields(windowless, c);
    require_full_attention(type == "llama" ? json : windowless, c.max_position_embeddings);
    if (type == "mistral") c.sliding_window = read_mistral_window(json);
    c.rope = read_rope(json);
    c.qkv_bias = type == "qwen2";
    c.qk_norm = type == "qwen3";
    if (type != "llama") c.mlp_bias = false;
    if (type == "qwen2" || type == "mistral") c.attention_bias = false;
    const std::int64_t heads = c.num_attention_heads;
    if (!c.head_dim) require_divides("num_attention_heads", heads, "hidden_size", c.hidden_size);
    require_divides("num_key_value_heads", c.num_key_value_heads.value_or(heads), "num_attention_heads", heads);
  }

  /// Mistral has a window unless its config says null.
  static std::optional<std::int64_t> read_mistral_window(const Json& json) {
    if (json.find("sliding_window") != nullptr && json.at("sliding_window") == Json()) return std::nullopt;
    return detail::checked_size("sliding_window", setting_or<std::int64_t>(json, "sliding_window", 4096));
  }

  /// A new model.
  static Llama make(const Config& c) {
    Llama llama{c,
                {.embed_tokens{{c.vocab_size, c.hidden_size, c.pad_token_id}},
                 .layers = make_blocks<LlamaBlock<B>>(c.num_hidden_layers, c),
                 .norm{{c.hidden_size, c.rms_norm_eps}}}};
    if (c.head == Head::language_model && !c.tie_word_embeddings)
      llama.lm_head = {{c.hidden_size, c.vocab_size, false}};
    if (c.head == Head::classifier) llama.score = {{c.hidden_size, c.num_labels, false}};
    return initialized(std::move(llama), c.initializer_range);
  }

  /// The longest sequence.
  std::int64_t context_length() const { return config.max_position_embeddings; }

  /// Maps token ids [N, T] to [N, T, width]. With a `cache`, they follow the tokens of earlier calls.
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, Cache* cache = nullptr) const {
    const auto positions =
        token_positions(ids, tokens_seen(cache, model.layers.size()), config.vocab_size, context_length());
    Tensor<B, 3> x = model.embed_tokens.forward(ids);
    for (std::size_t i = 0; i < model.layers.size(); ++i) {
      const LlamaBlock<B>& block = model.layers[i];
      // Whoever trains over quantized weights is short of memory, and their products are quick to run again.
      if (cache == nullptr && is_quantized(block.mlp.up_proj.weight.usage()))
        x = checkpoint([block, positions](const Tensor<B, 3>& y) { return block.forward(y, positions, nullptr); }, x);
      else
        x = block.forward(std::move(x), positions, cache_of_layer(cache, i));
    }
    return model.norm.forward(x);
  }

  /// [vocab_size, width]: what maps a hidden state to the next token's logits.
  const Tensor<B, 2>& output_weight() const {
    return config.tie_word_embeddings ? model.embed_tokens.weight : required_head(lm_head, Head::language_model).weight;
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
