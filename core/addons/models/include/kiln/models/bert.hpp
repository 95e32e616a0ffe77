#pragma once

#include "kiln/models/encoder.hpp"

namespace kiln::models {

/// transformers' `BertConfig`. The defaults are those of BERT base.
struct BertConfig {
  static constexpr std::string_view type_name = "BertConfig";
  std::int64_t vocab_size = 30522;                ///< The number of tokens.
  std::int64_t hidden_size = 768;                 ///< The width.
  std::int64_t num_hidden_layers = 12;            ///< The number of blocks.
  std::int64_t num_attention_heads = 12;          ///< The number of attention heads.
  std::int64_t intermediate_size = 3072;          ///< The feed-forward width.
  Activation hidden_act = Activation::gelu;       ///< Of the feed-forward layers.
  double hidden_dropout_prob = 0.1;               ///< The dropout of activations.
  double attention_probs_dropout_prob = 0.1;      ///< The dropout of attention weights.
  std::int64_t max_position_embeddings = 512;     ///< The longest sequence.
  std::int64_t type_vocab_size = 2;               ///< The number of token types, which tell two texts apart.
  double initializer_range = 0.02;                ///< The deviation of new weights.
  double layer_norm_eps = 1e-12;                  ///< The `eps` of the norms.
  std::optional<double> classifier_dropout = {};  ///< By default `hidden_dropout_prob`.
  bool add_pooling_layer = true;                  ///< Whether there is a pooler. A classifier always has one.
  Head head = Head::none;                         ///< A `language_model` predicts masked tokens.
  std::int64_t num_labels = 2;                    ///< A classifier's classes.
  std::optional<std::int64_t> pad_token_id = 0;   ///< A token whose embedding is not trained.
};

/// The sum of three embeddings.
template <Backend B>
struct BertEmbeddings {
  nn::Embedding<B> word_embeddings;        ///< Of tokens.
  nn::Embedding<B> position_embeddings;    ///< Of positions.
  nn::Embedding<B> token_type_embeddings;  ///< Of token types.
  nn::LayerNorm<B> LayerNorm;              ///< Of the sum.
};

/// A linear layer and the norm after it.
template <Backend B>
struct DenseNorm {
  nn::Linear<B> dense;         ///< To the model's width.
  nn::LayerNorm<B> LayerNorm;  ///< Follows it.

  /// A new pair from `width` features.
  static DenseNorm make(std::int64_t width, const BertConfig& c) {
    return {{{width, c.hidden_size}}, {{c.hidden_size, c.layer_norm_eps}}};
  }
};

/// Self-attention with its output layer.
template <Backend B>
struct BertAttention {
  EncoderAttention<B> self;  ///< Up to the merged heads.
  DenseNorm<B> output;       ///< From those.
};

/// Attention and feed-forward layers, each with a shortcut around it and a norm after it.
template <Backend B>
struct BertBlock {
  BertAttention<B> attention;  ///< Mixes the positions.
  Dense<B> intermediate;       ///< Widens.
  DenseNorm<B> output;         ///< Narrows again.
  Activation activation;       ///< Between those two.
  nn::Dropout<B> dropout;      ///< Of what each part adds.

  /// A new block.
  static BertBlock make(const BertConfig& c) {
    return {.attention{EncoderAttention<B>::make(c), DenseNorm<B>::make(c.hidden_size, c)},
            .intermediate{{{c.hidden_size, c.intermediate_size}}},
            .output = DenseNorm<B>::make(c.intermediate_size, c),
            .activation = c.hidden_act,
            .dropout{{c.hidden_dropout_prob}}};
  }

  /// Maps [N, T, width] to the same for the `wanted` tokens.
  Tensor<B, 3> forward(const Tensor<B, 3>& tokens, const TokenMask<B>& mask,
                       WantedTokens wanted = WantedTokens::all) const {
    Tensor<B, 3> x = only(wanted, tokens);
    const auto add = [&](const DenseNorm<B>& out, Tensor<B, 3> y) {
      return out.LayerNorm.forward(dropout.forward(out.dense.forward(std::move(y))) + x);
    };
    x = add(attention.output, attention.self.forward(x, tokens, mask));
    return add(output, activate(activation, intermediate.dense.forward(x)));
  }
};

/// BERT without a head.
template <Backend B>
struct BertBody {
  BertEmbeddings<B> embeddings;         ///< From the token ids.
  Encoder<BertBlock<B>> encoder;        ///< The blocks.
  std::optional<Dense<B>> pooler = {};  ///< Reads the first token for a classifier.
};

/// The head that predicts masked tokens, by the token embedding.
template <Backend B>
struct BertPredictions {
  DenseNorm<B> transform;    ///< Before the embedding.
  nn::Parameter<B, 1> bias;  ///< Of each token.
};

/// That head under the name `predictions`.
template <Backend B>
struct BertMaskedHead {
  BertPredictions<B> predictions;  ///< The head.
};

/// transformers' `BertModel`, `BertForSequenceClassification`, `BertForTokenClassification` and `BertForMaskedLM`.
template <Backend B>
struct Bert {
  using Config = BertConfig;  ///< What `make` takes.

  Config config;                                 ///< Its sizes and settings.
  BertBody<B> bert;                              ///< All but the head.
  nn::Dropout<B> embedding_dropout;              ///< Of the embeddings.
  nn::Dropout<B> classifier_dropout;             ///< Before `classifier`.
  std::optional<nn::Linear<B>> classifier = {};  ///< To the classes of a text or of each token.
  std::optional<BertMaskedHead<B>> cls = {};     ///< To the logits of masked tokens.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const std::string embedding = "bert.embeddings.word_embeddings.weight";
    const TransformersNames names{
        .classes = {{"BertModel", Head::none},
                    {"BertForMaskedLM", Head::language_model},
                    {"BertForPreTraining", Head::language_model},  // without its second head, for pairs of sentences
                    {"BertForSequenceClassification", Head::classifier},
                    {"BertForTokenClassification", Head::token_classifier}},
        .body = "bert",
        .embedding = embedding,
        .lm_head = "cls",
        .pooler = "bert.pooler.dense",
        .tied = {{embedding, "cls.predictions.decoder.weight"},
                 {"cls.predictions.bias", "cls.predictions.decoder.bias"}},
        .unused = {"*.position_ids", "cls.seq_relationship"},
        .tokenizer_class = "BertTokenizer",
        .has_token_types = true};
    const auto note_pooler = [](const Json& json, const io::StoredTensors& weights) {
      return weights.tensors.contains("bert.pooler.dense.weight")
                 ? json
                 : detail::with_setting(json, "add_pooling_layer", false);
    };
    return {{.name = "bert",
             .model_type = "bert",
             .input = Input::text,
             .last_layer = "classifier",
             .transformers = names,
             .completed_config = note_pooler}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    require_setting(json, "position_embedding_type", "absolute");
    require_setting(json, "is_decoder", false);
    read_fields(json, c);
    // Elsewhere null means the default, but here that is 0, and null is no padding.
    if (json.find("pad_token_id") != nullptr && json.at("pad_token_id") == Json()) c.pad_token_id.reset();
    if (c.head == Head::language_model) require_setting(json, "tie_word_embeddings", true);
    require_divides("num_attention_heads", c.num_attention_heads, "hidden_size", c.hidden_size);
  }

  /// A new model.
  static Bert make(const Config& c) {
    Bert model{.config = c,
               .bert{{.word_embeddings{{c.vocab_size, c.hidden_size, c.pad_token_id}},
                      .position_embeddings{{c.max_position_embeddings, c.hidden_size}},
                      .token_type_embeddings{{c.type_vocab_size, c.hidden_size}},
                      .LayerNorm{{c.hidden_size, c.layer_norm_eps}}},
                     {make_blocks<BertBlock<B>>(c.num_hidden_layers, c)}},
               .embedding_dropout{{c.hidden_dropout_prob}},
               .classifier_dropout{{c.classifier_dropout.value_or(c.hidden_dropout_prob)}}};
    if (c.add_pooling_layer || c.head == Head::classifier) model.bert.pooler = {{{c.hidden_size, c.hidden_size}}};
    if (c.head == Head::classifier || c.head == Head::token_classifier)
      model.classifier = {{c.hidden_size, c.num_labels}};
    if (c.head == Head::language_model)
      model.cls = {{DenseNorm<B>::make(c.hidden_size, c), Tensor<B, 1>::zeros({c.vocab_size})}};
    return initialized(std::move(model), c.initializer_range);
  }

  /// The longest sequence.
  std::int64_t context_length() const { return config.max_position_embeddings; }

  /// Maps token ids [N, T] to [N, T, width]. `types` [N, T] are zeros by default.
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {},
                             const std::optional<Tensor<B, 2, Int>>& types = {},
                             WantedTokens wanted = WantedTokens::all) const {
    const auto& [of_words, of_positions, of_types, norm] = bert.embeddings;
    const auto positions = token_positions(ids, 0, config.vocab_size, context_length());
    const Tensor<B, 3> x =
        of_words.forward(ids) + of_types.forward(types ? *types : zeros_like(ids)) + of_positions.forward(positions);
    return bert.encoder.forward(embedding_dropout.forward(norm.forward(x)), wanted, mask);
  }

  /// Maps hidden states [N, T, width] to the logits of each token: of the vocabulary, or of a token classifier.
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const {
    if (config.head == Head::token_classifier) return classifier->forward(classifier_dropout.forward(hidden));
    const auto& [transform, bias] = required_head(cls, Head::language_model).predictions;
    const Tensor<B, 3> x = transform.LayerNorm.forward(activate(config.hidden_act, transform.dense.forward(hidden)));
    return linear(x, bert.embeddings.word_embeddings.weight, bias);
  }

  /// Maps token ids [N, T] to a classifier's logits [N, num_labels].
  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {},
                        const std::optional<Tensor<B, 2, Int>>& types = {}) const {
    detail::require(config.head == Head::classifier, "the model has no {} head", Head::classifier);
    const Tensor<B, 2> first = select(hidden_states(ids, mask, types, WantedTokens::first), 1, 0);
    const Tensor<B, 2> pooled = tanh(bert.pooler->dense.forward(first));
    return classifier->forward(classifier_dropout.forward(pooled));
  }
};

}  // namespace kiln::models
