#pragma once

#include "kiln/models/encoder_decoder.hpp"
#include "kiln/models/relative_bias.hpp"

namespace kiln::models {

/// transformers' `T5Config`, with the defaults of T5 small.
struct T5Config {
  static constexpr std::string_view type_name = "T5Config";
  std::int64_t vocab_size = 32128;                      ///< The number of tokens.
  std::int64_t d_model = 512;                           ///< The width.
  std::int64_t d_kv = 64;                               ///< The width of an attention head.
  std::int64_t d_ff = 2048;                             ///< The feed-forward width.
  std::int64_t num_layers = 6;                          ///< The number of the encoder's blocks.
  std::optional<std::int64_t> num_decoder_layers = {};  ///< By default as many.
  std::int64_t num_heads = 8;                           ///< The number of attention heads.
  std::int64_t relative_attention_num_buckets = 32;     ///< Those of a `RelativeBias`.
  std::int64_t relative_attention_max_distance = 128;   ///< Where its last bucket starts.
  double dropout_rate = 0.1;                            ///< Of all dropouts but a classifier's.
  double classifier_dropout = 0;                        ///< Inside a classifier's head.
  double layer_norm_epsilon = 1e-6;                     ///< The `eps` of the norms.
  double initializer_factor = 1;                        ///< Multiplies the deviation of new weights.
  Activation dense_act_fn = Activation::relu;           ///< Of the feed-forward layers.
  bool is_gated_act = false;                            ///< Whether those are gated, as from T5 1.1 on.
  bool scale_decoder_outputs = true;                    ///< Whether states are divided by sqrt(d_model) for the logits.
  bool has_decoder = true;                              ///< `T5EncoderModel` has none.
  bool has_lm_head = true;                              ///< If not, the token embedding gives the logits.
  std::int64_t eos_token_id = 1;                        ///< A classifier reads the state at this token.
  std::int64_t decoder_start_token_id = 0;              ///< The decoder's first input.
  Head head = Head::language_model;                     ///< That, `classifier` or `none`.
  std::int64_t num_labels = 2;                          ///< A classifier's classes.
};

/// Attention and feed-forward layers, each after a norm and with a shortcut around it.
template <Backend B>
struct T5Block {
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  nn::RMSNorm<B> self_norm;                                   ///< Before `self_attention`.
  ProjectedAttention<B> self_attention;                       ///< Mixes the positions.
  nn::RMSNorm<B> dense_norm;                                  ///< Before `wi`.
  nn::Linear<B> wi;                                           ///< Widens, for the activation.
  nn::Linear<B> wo;                                           ///< Narrows again.
  Activation activation;                                      ///< After `wi`.
  nn::Dropout<B> dropout;                                     ///< Before `wo`, and of what each part adds.
  std::optional<nn::Linear<B>> gated = {};                    ///< Widens, for the activation to multiply.
  std::optional<nn::RMSNorm<B>> cross_norm = {};              ///< Before `cross_attention`.
  std::optional<ProjectedAttention<B>> cross_attention = {};  ///< A decoder's look at the encoder's output.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    const auto attention = [&](const std::string& name, ProjectedAttention<B>& layer) {
      field(name + ".q", layer.q_proj);
      field(name + ".k", layer.k_proj);
      field(name + ".v", layer.v_proj);
      field(name + ".o", layer.out_proj);
      field(name + ".mode", layer.mode);
    };
    attention("layer.0.SelfAttention", self_attention);
    field("layer.0.layer_norm", self_norm);
    if (cross_attention) attention("layer.1.EncDecAttention", *cross_attention);
    field("layer.1.layer_norm", cross_norm);
    const std::string last = cross_attention ? "layer.2" : "layer.1";
    field(last + (gated ? ".DenseReluDense.wi_0" : ".DenseReluDense.wi"), wi);
    field(last + ".DenseReluDense.wi_1", gated);
    field(last + ".DenseReluDense.wo", wo);
    field(last + ".layer_norm", dense_norm);
    field("dropout", dropout);
  }

  /// A new block.
  static T5Block make(const T5Config& c, bool is_decoder) {
    const nn::RMSNormOptions norm{c.d_model, c.layer_norm_epsilon};
    const nn::LinearOptions to_heads{c.d_model, c.num_heads * c.d_kv, false};
    const nn::LinearOptions up{c.d_model, c.d_ff, false};
    const auto attention = [&]() -> ProjectedAttention<B> {
      return {to_heads,    to_heads,       to_heads, {{c.num_heads * c.d_kv, c.d_model, false}},
              c.num_heads, c.dropout_rate, 1.0};
    };
    T5Block block{norm, attention(), norm, up, {{c.d_ff, c.d_model, false}}, c.dense_act_fn, {{c.dropout_rate}}};
    if (c.is_gated_act) block.gated.emplace(up);
    if (is_decoder) {
      block.cross_norm.emplace(norm);
      block.cross_attention = attention();
    }
    return block;
  }

  /// Keeps the shape [N, T, width]. A decoder's block is number `layer` of those that `memory` serves.
  Tensor<B, 3> forward(Tensor<B, 3> x, const Tensor<B, 4>& bias, const Memory<B>& memory, std::size_t layer,
                       nn::KeyValueCache<B>* cache) const {
    x = dropout.forward(self_attention.over_itself(self_norm.forward(x), bias, cross_attention.has_value(), cache)) + x;
    if (cross_attention) x = dropout.forward(cross_attention->over_memory(cross_norm->forward(x), memory, layer)) + x;
    const Tensor<B, 3> normed = dense_norm.forward(x);
    Tensor<B, 3> wide = activate(activation, wi.forward(normed));
    if (gated) wide = std::move(wide) * gated->forward(normed);
    return dropout.forward(wo.forward(dropout.forward(std::move(wide)))) + x;
  }
};

/// T5's encoder, or its decoder.
template <Backend B>
struct T5Stack {
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  std::vector<T5Block<B>> block;    ///< The blocks.
  RelativeBias<B> bias;             ///< For the self-attention of all.
  nn::RMSNorm<B> final_layer_norm;  ///< After the last.
  nn::Dropout<B> dropout;           ///< Of the input and of the output.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("block", block);
    field("block.0.layer.0.SelfAttention.relative_attention_bias", bias);
    field("final_layer_norm", final_layer_norm);
    field("dropout", dropout);
  }

  /// A new stack.
  static T5Stack make(const T5Config& c, bool is_decoder) {
    const std::int64_t layers = is_decoder ? c.num_decoder_layers.value_or(c.num_layers) : c.num_layers;
    return {make_blocks<T5Block<B>>(layers, c, is_decoder),
            RelativeBias<B>::make(c.relative_attention_num_buckets, c.num_heads, c.relative_attention_max_distance,
                                  !is_decoder),
            {{c.d_model, c.layer_norm_epsilon}},
            {{c.dropout_rate}}};
  }

  /// Keeps the shape of the embedded tokens [N, T, width]. An encoder has a `mask`, and a decoder the other two.
  Tensor<B, 3> forward(const Tensor<B, 3>& tokens, const TokenMask<B>& mask, const Memory<B>& memory = {},
                       DecoderCache<B>* cache = nullptr) const {
    const Tensor<B, 4> added = bias.forward(tokens.size(1), tokens_seen(cache, block.size()) + tokens.size(1), mask);
    Tensor<B, 3> x = dropout.forward(tokens);
    for (std::size_t i = 0; i < block.size(); ++i)
      x = block[i].forward(std::move(x), added, memory, i, cache_of_layer(cache, i));
    return dropout.forward(final_layer_norm.forward(x));
  }
};

/// T5 without a head.
template <Backend B>
struct T5Body {
  nn::Embedding<B> shared;                 ///< Of tokens.
  T5Stack<B> encoder;                      ///< Reads the input.
  std::optional<T5Stack<B>> decoder = {};  ///< Writes the output.
};

/// transformers' `T5ForConditionalGeneration`, `T5ForSequenceClassification`, `T5Model` and `T5EncoderModel`. FLAN-T5
/// is one too.
template <Backend B>
struct T5 {
  using Config = T5Config;  ///< What `make` takes.

  Config config;                              ///< Its sizes and settings.
  T5Body<B> transformer;                      ///< All but the head.
  std::optional<nn::Linear<B>> lm_head = {};  ///< To the tokens' logits, unless the embedding is tied.
  std::optional<ClassificationHead<B>> classification_head = {};  ///< Reads the decoder's state at the text's end.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const std::string embedding = "transformer.shared.weight";
    const TransformersNames names{
        .classes = {{"T5Model", Head::none},
                    {"T5EncoderModel", Head::none},
                    {"T5ForConditionalGeneration", Head::language_model, {"lm_head"}, /*is_flat=*/true},
                    {"T5WithLMHeadModel", Head::language_model, {"lm_head"}},
                    {"T5ForSequenceClassification", Head::classifier, {"classification_head"}}},
        .body = "transformer",
        .tied = {{embedding, "transformer.encoder.embed_tokens.weight"},
                 {embedding, "transformer.decoder.embed_tokens.weight"}},
        .unused = {"*.EncDecAttention.relative_attention_bias"},
        .is_encoder_decoder = true,
        .tokenizer_class = "T5Tokenizer"};
    const auto note_parts = [](const Json& json, const io::StoredTensors& weights) {
      return with_presence(with_presence(json, "has_lm_head", weights, "lm_head.weight"), "has_decoder", weights,
                           "transformer.decoder.final_layer_norm.weight");
    };
    return {{.name = "t5",
             .model_type = "t5",
             .input = Input::text,
             .last_layer = "classification_head.out_proj",
             .transformers = names,
             .completed_config = note_parts}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    // Later versions of transformers write what follows from these two settings as well, which then wins.
    const std::string layers = setting_or<std::string>(json, "feed_forward_proj", "relu");
    c.is_gated_act = layers.starts_with("gated-");
    c.dense_act_fn = layers == "gated-gelu" ? Activation::gelu_new
                                            : parse_enum<Activation>(c.is_gated_act ? layers.substr(6) : layers);
    c.scale_decoder_outputs = setting_or(json, "tie_word_embeddings", true);
    read_fields(with_aliases(json, {{"d_model", "hidden_size"},
                                    {"num_heads", "num_attention_heads"},
                                    {"num_layers", "num_hidden_layers"},
                                    {"d_kv", "head_dim"}}),
                c);
  }

  /// A new model.
  static T5 make(const Config& c) {
    detail::require(c.has_decoder || c.head == Head::none, "a T5 without its decoder cannot have a {} head", c.head);
    T5 model{c, {.shared{{c.vocab_size, c.d_model}}, .encoder = T5Stack<B>::make(c, false)}};
    if (c.has_decoder) model.transformer.decoder = T5Stack<B>::make(c, true);
    if (c.head == Head::language_model && c.has_lm_head) model.lm_head = {{c.d_model, c.vocab_size, false}};
    if (c.head == Head::classifier)
      model.classification_head = ClassificationHead<B>::make(c.d_model, c.num_labels, c.classifier_dropout);
    return initialized(std::move(model), c.initializer_factor / std::sqrt(static_cast<double>(c.d_model)));
  }

  /// The longest sequence. Its positions are relative, so the limit is only that of the bias, which takes 4 bytes for
  /// each head and each pair of tokens.
  static std::int64_t context_length() { return 4096; }

  /// Maps token ids [N, S] to the encoder's states [N, S, width], which sentence-transformers pools.
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    return transformer.encoder.forward(embedded(ids), mask);
  }

  /// Runs the encoder on token ids [N, S].
  Memory<B> encode(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    const Tensor<B, 3> states = hidden_states(ids, mask);
    Memory<B> memory{.mask = hiding_padding(mask)};
    for (const T5Block<B>& block : decoder().block)
      memory.layers.push_back(block.cross_attention->keys_and_values(states));
    return memory;
  }

  /// Maps the decoder's token ids [N, T] to [N, T, width]. With a `cache`, they follow the tokens of earlier calls.
  Tensor<B, 3> decode(const Tensor<B, 2, Int>& ids, const Memory<B>& memory, DecoderCache<B>* cache = nullptr) const {
    return decoder().forward(embedded(ids), {}, memory, cache);
  }

  /// Maps the decoder's states [N, T, width] to the next tokens' logits [N, T, vocab_size].
  Tensor<B, 3> token_logits(Tensor<B, 3> hidden) const {
    if (config.scale_decoder_outputs) hidden = std::move(hidden) / std::sqrt(static_cast<double>(config.d_model));
    return lm_head ? lm_head->forward(hidden) : linear(hidden, transformer.shared.weight);
  }

  /// Maps token ids [N, T] to a classifier's logits [N, num_labels].
  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    const ClassificationHead<B>& head = required_head(classification_head, Head::classifier);
    const Tensor<B, 3> hidden = decode(shifted_right(ids, config.decoder_start_token_id), encode(ids, mask));
    return head.forward(at_end_token(hidden, ids, mask, config.eos_token_id));
  }

 private:
  const T5Stack<B>& decoder() const {
    detail::require(transformer.decoder.has_value(), "this T5 has only its encoder");
    return *transformer.decoder;
  }

  Tensor<B, 3> embedded(const Tensor<B, 2, Int>& ids) const {
    require_tokens(ids, 0, config.vocab_size, context_length());
    return transformer.shared.forward(ids);
  }
};

}  // namespace kiln::models
