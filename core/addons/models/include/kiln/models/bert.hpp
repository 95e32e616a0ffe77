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

/// The sum of the embeddings of a token, its position and its type.
template <Backend B>
struct BertEmbeddings {
  nn::Embedding<B> word_embeddings;                       ///< Of tokens.
  nn::Embedding<B> position_embeddings;                   ///< Of positions.
  std::optional<nn::Embedding<B>> token_type_embeddings;  ///< Left out if `type_vocab_size` is 0.
  nn::LayerNorm<B> LayerNorm;                             ///< Of the sum.
  nn::Dropout<B> dropout;                                 ///< After that.

  /// New tables. RoBERTa keeps one position for the padding.
  static BertEmbeddings make(const BertConfig& c, std::optional<std::int64_t> padding_position = {}) {
    BertEmbeddings tables{.word_embeddings{{c.vocab_size, c.hidden_size, c.pad_token_id}},
                          .position_embeddings{{c.max_position_embeddings, c.hidden_size, padding_position}},
                          .token_type_embeddings = std::nullopt,
                          .LayerNorm{{c.hidden_size, c.layer_norm_eps}},
                          .dropout{{c.hidden_dropout_prob}}};
    if (c.type_vocab_size > 0) tables.token_type_embeddings = {{c.type_vocab_size, c.hidden_size}};
    return tables;
  }

  /// Maps `ids` [N, T] at `positions` [T] or [N, T] to [N, T, width]. `types` [N, T] are zeros by default.
  Tensor<B, 3> forward(const Tensor<B, 2, Int>& ids, const auto& positions,
                       const std::optional<Tensor<B, 2, Int>>& types = {}) const {
    Tensor<B, 3> x = word_embeddings.forward(ids);
    if (token_type_embeddings) x = std::move(x) + token_type_embeddings->forward(types ? *types : zeros_like(ids));
    return dropout.forward(LayerNorm.forward(std::move(x) + position_embeddings.forward(positions)));
  }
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
  BertAttention<B> attention;          ///< Mixes the positions.
  Dense<B> intermediate;               ///< Widens.
  DenseNorm<B> output;                 ///< Narrows again.
  Activation activation;               ///< Between those two.
  nn::Dropout<B> dropout;              ///< Of what each part adds.
  bool drops_attention_output = true;  ///< DistilBERT has that dropout only after the feed-forward layers.

  /// A new block.
  static BertBlock make(const BertConfig& c) {
    return {.attention{EncoderAttention<B>::make(c), DenseNorm<B>::make(c.hidden_size, c)},
            .intermediate{{{c.hidden_size, c.intermediate_size}}},
            .output = DenseNorm<B>::make(c.intermediate_size, c),
            .activation = c.hidden_act,
            .dropout{{c.hidden_dropout_prob}}};
  }

  /// Maps [N, T, width] to the same for the `wanted` tokens.
  Tensor<B, 3> forward(const Tensor<B, 3>& tokens, const TokenLayout<B>& layout,
                       WantedTokens wanted = WantedTokens::all) const {
    Tensor<B, 3> x = layout.only(wanted, tokens);
    Tensor<B, 3> mixed = attention.output.dense.forward(attention.self.forward(x, tokens, layout));
    if (drops_attention_output) mixed = dropout.forward(std::move(mixed));
    x = attention.output.LayerNorm.forward(std::move(mixed) + x);
    Tensor<B, 3> wide = activate(activation, intermediate.dense.forward(x));
    return output.LayerNorm.forward(dropout.forward(output.dense.forward(std::move(wide))) + x);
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
struct MaskedTokenHead {
  DenseNorm<B> transform;    ///< Before the embedding.
  nn::Parameter<B, 1> bias;  ///< Of each token.
  Activation activation;     ///< Between the two layers of `transform`.
};

/// The heads of BERT and its kin that have logits for each token. A model has one at most.
template <Backend B>
struct TokenHeads {
  nn::Dropout<B> dropout;                         ///< Before `classifier`.
  std::optional<nn::Linear<B>> classifier = {};   ///< To the classes of each token.
  std::optional<nn::Linear<B>> qa_outputs = {};   ///< To the logits that an answer starts or ends there.
  std::optional<MaskedTokenHead<B>> masked = {};  ///< To the logits of the vocabulary.

  /// The one that `c.head` asks for, if any.
  static TokenHeads make(const BertConfig& c, Activation of_masked_head) {
    TokenHeads heads{.dropout{{c.classifier_dropout.value_or(c.hidden_dropout_prob)}}};
    if (c.head == Head::token_classifier) heads.classifier = {{c.hidden_size, c.num_labels}};
    if (c.head == Head::question_answering) heads.qa_outputs = {{c.hidden_size, 2}};
    if (c.head == Head::language_model)
      heads.masked = {DenseNorm<B>::make(c.hidden_size, c), Tensor<B, 1>::zeros({c.vocab_size}), of_masked_head};
    return heads;
  }

  /// For a model's `visit`. Each model has names of its own for the three parts of the `masked` head.
  void visit_as(const auto& field, const char* dense, const char* norm, const char* bias) {
    field("token_dropout", dropout);
    field("classifier", classifier);
    field("qa_outputs", qa_outputs);
    if (!masked) return;
    field(dense, masked->transform.dense);
    field(norm, masked->transform.LayerNorm);
    field(bias, masked->bias);
  }

  /// Maps hidden states [N, T, width] to the logits of each token.
  Tensor<B, 3> forward(const Tensor<B, 3>& hidden, const BertEmbeddings<B>& embeddings) const {
    if (classifier) return classifier->forward(dropout.forward(hidden));
    if (qa_outputs) return qa_outputs->forward(hidden);
    const auto& [transform, bias, activation] = required_head(masked, Head::language_model);
    const Tensor<B, 3> x = transform.LayerNorm.forward(activate(activation, transform.dense.forward(hidden)));
    return linear(x, embeddings.word_embeddings.weight, bias);
  }
};

/// The five classes that transformers has for BERT and each of its kin, whose names start with `prefix`. The others
/// say which fields predict masked tokens, and which classify a text.
inline std::vector<TransformersClass> encoder_classes(const std::string& prefix, std::vector<std::string> masked,
                                                      std::vector<std::string> classifier = {"classifier"}) {
  return {{prefix + "Model", Head::none},
          {prefix + "ForMaskedLM", Head::language_model, std::move(masked)},
          {prefix + "ForSequenceClassification", Head::classifier, std::move(classifier)},
          {prefix + "ForTokenClassification", Head::token_classifier, {"classifier"}},
          {prefix + "ForQuestionAnswering", Head::question_answering, {"qa_outputs"}}};
}

/// transformers' `BertModel`, and its classes with a head.
template <Backend B>
struct Bert {
  using Config = BertConfig;                      ///< What `make` takes.
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  Config config;                                 ///< Its sizes and settings.
  BertBody<B> bert;                              ///< All but the head.
  TokenHeads<B> token_heads;                     ///< Its `dropout` also comes before `classifier`.
  std::optional<nn::Linear<B>> classifier = {};  ///< To the classes of a text.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("bert", bert);
    field("classifier", classifier);
    token_heads.visit_as(field, "cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm",
                         "cls.predictions.bias");
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    TransformersNames names{.classes = encoder_classes("Bert", {"cls"}),
                            .body = "bert",
                            .pooler = "bert.pooler.dense",
                            .tied = {{"bert.embeddings.word_embeddings.weight", "cls.predictions.decoder.weight"},
                                     {"cls.predictions.bias", "cls.predictions.decoder.bias"}},
                            .unused = {"*.position_ids", "cls.seq_relationship"},
                            .tokenizer_class = "BertTokenizer",
                            .has_token_types = true};
    // Without its second head, for pairs of sentences.
    names.classes.push_back({"BertForPreTraining", Head::language_model, {"cls"}});
    const auto note_pooler = [](const Json& json, const io::StoredTensors& weights) {
      return with_presence(json, "add_pooling_layer", weights, "bert.pooler.dense.weight");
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
    read_pad_token(json, c.pad_token_id);
    if (c.head == Head::language_model) require_setting(json, "tie_word_embeddings", true);
    require_divides("num_attention_heads", c.num_attention_heads, "hidden_size", c.hidden_size);
  }

  /// A new model.
  static Bert make(const Config& c) {
    Bert model{.config = c,
               .bert{BertEmbeddings<B>::make(c), {make_blocks<BertBlock<B>>(c.num_hidden_layers, c)}},
               .token_heads = TokenHeads<B>::make(c, c.hidden_act)};
    if (c.add_pooling_layer || c.head == Head::classifier) model.bert.pooler = {{{c.hidden_size, c.hidden_size}}};
    if (c.head == Head::classifier) model.classifier = {{c.hidden_size, c.num_labels}};
    return initialized(std::move(model), c.initializer_range);
  }

  /// The longest sequence.
  std::int64_t context_length() const { return config.max_position_embeddings; }

  /// Maps token ids [N, T] to [N, T, width]. `types` [N, T] are zeros by default.
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {},
                             const std::optional<Tensor<B, 2, Int>>& types = {}) const {
    return bert.encoder.forward(embedded(ids, types), TokenLayout<B>(hiding_padding(mask)));
  }

  /// What the first block reads.
  Tensor<B, 3> embedded(const Tensor<B, 2, Int>& ids, const std::optional<Tensor<B, 2, Int>>& types) const {
    return bert.embeddings.forward(ids, token_positions(ids, 0, config.vocab_size, context_length()), types);
  }

  /// Maps hidden states [N, T, width] to the logits of each token, as `TokenHeads` does.
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const { return token_heads.forward(hidden, bert.embeddings); }

  /// Maps token ids [N, T] to a classifier's logits [N, num_labels].
  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {},
                        const std::optional<Tensor<B, 2, Int>>& types = {}, const TextLengths& lengths = {}) const {
    const nn::Linear<B>& last = required_head(classifier, Head::classifier);
    const Tensor<B, 2> first = bert.encoder.at_first_token(embedded(ids, types), mask, lengths);
    return last.forward(token_heads.dropout.forward(tanh(bert.pooler->dense.forward(first))));
  }
};

}  // namespace kiln::models
