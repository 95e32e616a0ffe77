#pragma once

#include "kiln/models/transformer.hpp"

namespace kiln::models {

/// Which tokens the attention of one of ModernBERT's blocks sees.
enum class LayerType : std::uint8_t { full_attention, sliding_attention };
constexpr auto names_of(LayerType) { return names("full_attention", "sliding_attention"); }

/// What ModernBERT classifies a text by: its first token, or the mean of all.
enum class ClassifierPooling : std::uint8_t { cls, mean };
constexpr auto names_of(ClassifierPooling) { return names("cls", "mean"); }

/// transformers' `ModernBertConfig`, with the defaults of ModernBERT base.
struct ModernBertConfig {
  static constexpr std::string_view type_name = "ModernBertConfig";
  std::int64_t vocab_size = 50368;                                ///< The number of tokens.
  std::int64_t hidden_size = 768;                                 ///< The width.
  std::int64_t intermediate_size = 1152;                          ///< The feed-forward width.
  std::int64_t num_hidden_layers = 22;                            ///< The number of blocks.
  std::int64_t num_attention_heads = 12;                          ///< The number of attention heads.
  Activation hidden_activation = Activation::gelu;                ///< Of the feed-forward gate.
  std::int64_t max_position_embeddings = 8192;                    ///< The longest sequence.
  double initializer_range = 0.02;                                ///< The deviation of new weights.
  double norm_eps = 1e-5;                                         ///< The `eps` of the norms.
  bool norm_bias = false;                                         ///< Whether the norms have biases.
  bool attention_bias = false;                                    ///< Whether attention's projections have.
  bool mlp_bias = false;                                          ///< Whether the feed-forward layers have.
  bool classifier_bias = false;                                   ///< Whether the first layer of a head has.
  bool decoder_bias = true;                                       ///< Whether the logits of masked tokens have.
  double attention_dropout = 0;                                   ///< Of attention's weights and output.
  double embedding_dropout = 0;                                   ///< Of the embeddings.
  double mlp_dropout = 0;                                         ///< Inside the feed-forward layers.
  double classifier_dropout = 0;                                  ///< Before a classifier's last layer.
  std::int64_t global_attn_every_n_layers = 3;                    ///< The blocks between these have a window.
  std::vector<LayerType> layer_types = {};                        ///< If set, it overrules that.
  std::int64_t local_attention = 128;                             ///< The window, half of it on each side.
  RopeOptions global_rope = {.base = 160'000};                    ///< The frequencies of blocks without a window.
  RopeOptions local_rope = {};                                    ///< Those of the others.
  ClassifierPooling classifier_pooling = ClassifierPooling::cls;  ///< What a text classifier reads.
  Activation classifier_activation = Activation::gelu;            ///< After the first layer of a head.
  std::optional<std::int64_t> pad_token_id = 50283;               ///< A token whose embedding is not trained.
  Head head = Head::none;                                         ///< A `language_model` predicts masked tokens.
  std::int64_t num_labels = 2;                                    ///< A classifier's classes.

  /// Whether the block with that number has a window.
  bool is_local(std::int64_t layer) const {
    if (layer_types.empty()) return layer % global_attn_every_n_layers != 0;
    return layer_types.at(static_cast<std::size_t>(layer)) == LayerType::sliding_attention;
  }

  /// A new norm.
  template <Backend B>
  nn::LayerNorm<B> norm() const {
    nn::LayerNorm<B> layer{{hidden_size, norm_eps}};
    if (!norm_bias) layer.bias.reset();
    return layer;
  }
};

/// Self-attention with rotary positions.
template <Backend B>
struct ModernBertAttention {
  nn::Linear<B> Wqkv;        ///< To the queries, keys and values, side by side.
  nn::Linear<B> Wo;          ///< From the merged heads.
  nn::Dropout<B> out_drop;   ///< After that. The attention weights get the same.
  std::int64_t heads;        ///< Each has an equal share of the width.
  RopeOptions rope_options;  ///< The frequencies.

  /// Keeps the shape [N, T, width].
  Tensor<B, 3> forward(const Tensor<B, 3>& x, const Tensor<B, 1, Int>& positions, const AttentionMask<B>& mask) const {
    const auto qkv = split(split_heads(Wqkv.forward(x), 3 * heads), heads, 1);
    const Tensor<B, 4> mixed =
        scaled_dot_product_attention(rope(qkv[0], positions, rope_options), rope(qkv[1], positions, rope_options),
                                     qkv[2], mask, {.dropout_p = out_drop.mode.training ? out_drop.options.p : 0});
    return out_drop.forward(Wo.forward(merge_heads(mixed)));
  }
};

/// Gated feed-forward layers.
template <Backend B>
struct ModernBertMlp {
  nn::Linear<B> Wi;       ///< To the gate and what it multiplies, side by side.
  nn::Linear<B> Wo;       ///< Narrows their product.
  nn::Dropout<B> drop;    ///< Of that product.
  Activation activation;  ///< Of the gate.

  /// Keeps the shape [N, T, width].
  Tensor<B, 3> forward(const Tensor<B, 3>& x) const {
    const auto halves = split(Wi.forward(x), Wo.options.in_features, 2);
    return Wo.forward(drop.forward(activate(activation, halves[0]) * halves[1]));
  }
};

/// Attention and feed-forward layers, each after a norm and with a shortcut around it.
template <Backend B>
struct ModernBertBlock {
  std::optional<nn::LayerNorm<B>> attn_norm;  ///< The first block has none, since the embeddings end in one.
  ModernBertAttention<B> attn;                ///< Mixes the positions.
  nn::LayerNorm<B> mlp_norm;                  ///< Before `mlp`.
  ModernBertMlp<B> mlp;                       ///< Works on each position.

  /// A new block with that number.
  static ModernBertBlock make(const ModernBertConfig& c, std::int64_t layer) {
    return {.attn_norm = layer > 0 ? std::optional(c.norm<B>()) : std::nullopt,
            .attn{.Wqkv{{c.hidden_size, 3 * c.hidden_size, c.attention_bias}},
                  .Wo{{c.hidden_size, c.hidden_size, c.attention_bias}},
                  .out_drop{{c.attention_dropout}},
                  .heads = c.num_attention_heads,
                  .rope_options = c.is_local(layer) ? c.local_rope : c.global_rope},
            .mlp_norm = c.norm<B>(),
            .mlp{.Wi{{c.hidden_size, 2 * c.intermediate_size, c.mlp_bias}},
                 .Wo{{c.intermediate_size, c.hidden_size, c.mlp_bias}},
                 .drop{{c.mlp_dropout}},
                 .activation = c.hidden_activation}};
  }

  /// Keeps the shape [N, T, width].
  Tensor<B, 3> forward(Tensor<B, 3> x, const Tensor<B, 1, Int>& positions, const AttentionMask<B>& mask) const {
    x = attn.forward(attn_norm ? attn_norm->forward(x) : x, positions, mask) + x;
    return mlp.forward(mlp_norm.forward(x)) + x;
  }
};

/// transformers' `ModernBertModel`, and its classes with a head.
template <Backend B>
struct ModernBert {
  using Config = ModernBertConfig;                ///< What `make` takes.
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  Config config;                                         ///< Its sizes and settings.
  nn::Embedding<B> tok_embeddings;                       ///< Of tokens.
  nn::LayerNorm<B> embedding_norm;                       ///< Of those.
  nn::Dropout<B> embedding_drop;                         ///< After that.
  std::vector<ModernBertBlock<B>> layers;                ///< The blocks.
  nn::LayerNorm<B> final_norm;                           ///< After the last.
  nn::Dropout<B> drop;                                   ///< Before `classifier`.
  std::optional<nn::Linear<B>> head_dense = {};          ///< Every head starts with it.
  std::optional<nn::LayerNorm<B>> head_norm = {};        ///< After that.
  std::optional<nn::Linear<B>> classifier = {};          ///< To classes, or to an answer's start and end.
  std::optional<nn::Parameter<B, 1>> decoder_bias = {};  ///< Of the logits of masked tokens.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("model.embeddings.tok_embeddings", tok_embeddings);
    field("model.embeddings.norm", embedding_norm);
    field("model.embeddings.drop", embedding_drop);
    field("model.layers", layers);
    field("model.final_norm", final_norm);
    field("head.dense", head_dense);
    field("head.norm", head_norm);
    field("drop", drop);
    field("classifier", classifier);
    field("decoder.bias", decoder_bias);
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const std::vector<std::string> classifies{"head", "classifier"};
    const TransformersNames names{.classes = {{"ModernBertModel", Head::none},
                                              {"ModernBertForMaskedLM", Head::language_model, {"head", "decoder"}},
                                              {"ModernBertForSequenceClassification", Head::classifier, classifies},
                                              {"ModernBertForTokenClassification", Head::token_classifier, classifies},
                                              {"ModernBertForQuestionAnswering", Head::question_answering, classifies}},
                                  .body = "model",
                                  .tied = {{"model.embeddings.tok_embeddings.weight", "decoder.weight"}},
                                  .tokenizer_class = "PreTrainedTokenizer",
                                  .overrules_tokenizer_class = true};
    return {{.name = "modernbert",
             .model_type = "modernbert",
             .input = Input::text,
             .last_layer = "classifier",
             .transformers = names}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    require_setting(json, "rope_scaling", Json());
    require_setting(json, "sliding_window", Json());
    read_fields(json, c);
    read_pad_token(json, c.pad_token_id);
    const Json by_type = setting_or(json, "rope_parameters", Json::object());
    const auto rope_of = [&](const char* type, const char* older_key, double base) {
      return read_rope(Json::object(
          {{"rope_theta", setting_or(json, older_key, base)}, {"rope_parameters", setting_or(by_type, type, Json())}}));
    };
    c.global_rope = rope_of("full_attention", "global_rope_theta", c.global_rope.base);
    c.local_rope = rope_of("sliding_attention", "local_rope_theta", c.local_rope.base);
    detail::require(c.layer_types.empty() || std::ssize(c.layer_types) == c.num_hidden_layers,
                    "layer_types has {} entries, but num_hidden_layers is {}", c.layer_types.size(),
                    c.num_hidden_layers);
    if (c.head == Head::language_model) require_setting(json, "tie_word_embeddings", true);
    require_divides("num_attention_heads", c.num_attention_heads, "hidden_size", c.hidden_size);
  }

  /// A new model.
  static ModernBert make(const Config& c) {
    ModernBert model{.config = c,
                     .tok_embeddings{{c.vocab_size, c.hidden_size, c.pad_token_id}},
                     .embedding_norm = c.norm<B>(),
                     .embedding_drop{{c.embedding_dropout}},
                     .layers = {},
                     .final_norm = c.norm<B>(),
                     .drop{{c.classifier_dropout}}};
    for (std::int64_t i = 0; i < c.num_hidden_layers; ++i) model.layers.push_back(ModernBertBlock<B>::make(c, i));
    if (c.head != Head::none) {
      model.head_dense = {{c.hidden_size, c.hidden_size, c.classifier_bias}};
      model.head_norm = c.norm<B>();
    }
    if (c.head == Head::language_model && c.decoder_bias) model.decoder_bias = Tensor<B, 1>::zeros({c.vocab_size});
    if (c.head != Head::none && c.head != Head::language_model)
      model.classifier = {{c.hidden_size, c.head == Head::question_answering ? 2 : c.num_labels}};
    return initialized(std::move(model), c.initializer_range);
  }

  /// The longest sequence.
  std::int64_t context_length() const { return config.max_position_embeddings; }

  /// Maps token ids [N, T] to [N, T, width].
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    const auto positions = token_positions(ids, 0, config.vocab_size, context_length());
    const auto distances = key_distances<B>(ids.size(1), ids.size(1), ids.device());
    const Tensor<B, 2, Bool> is_near = abs(distances) <= config.local_attention / 2;
    const AttentionMask<B> local =
        mask ? AttentionMask<B>(is_near & unsqueeze(unsqueeze(*mask, 1), 1)) : AttentionMask<B>(is_near);
    Tensor<B, 3> x = embedding_drop.forward(embedding_norm.forward(tok_embeddings.forward(ids)));
    for (std::int64_t i = 0; const ModernBertBlock<B>& layer : layers)
      x = layer.forward(std::move(x), positions, config.is_local(i++) ? local : hiding_padding(mask));
    return final_norm.forward(x);
  }

  /// Maps hidden states [N, T, width] to the logits of each token: of classes, of an answer's ends, or of the
  /// vocabulary.
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const {
    const Tensor<B, 3> wide = required_head(head_dense, Head::language_model).forward(hidden);
    const Tensor<B, 3> x = head_norm->forward(activate(config.classifier_activation, wide));
    return classifier ? classifier->forward(drop.forward(x)) : linear(x, tok_embeddings.weight, decoder_bias);
  }

  /// Maps token ids [N, T] to a classifier's logits [N, num_labels].
  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    detail::require(config.head == Head::classifier, "the model has no {} head", Head::classifier);
    const Tensor<B, 3> hidden = hidden_states(ids, mask);
    if (config.classifier_pooling == ClassifierPooling::cls) return squeeze(token_logits(slice(hidden, 1, 0, 1)), 1);
    if (!mask) return squeeze(token_logits(mean(hidden, 1, keepdim)), 1);
    const Tensor<B, 3> is_real = where(unsqueeze(*mask, 2), ones_like(slice(hidden, 2, 0, 1)), 0);
    return squeeze(token_logits(sum(hidden * is_real, 1, keepdim) / sum(is_real, 1, keepdim)), 1);
  }
};

}  // namespace kiln::models
