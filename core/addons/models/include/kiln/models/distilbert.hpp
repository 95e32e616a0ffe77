#pragma once

#include "kiln/models/bert.hpp"

namespace kiln::models {

/// transformers' `DistilBertConfig`, with the defaults of DistilBERT base.
struct DistilBertConfig {
  static constexpr std::string_view type_name = "DistilBertConfig";
  std::int64_t vocab_size = 30522;               ///< The number of tokens.
  std::int64_t max_position_embeddings = 512;    ///< The longest sequence.
  std::int64_t n_layers = 6;                     ///< The number of blocks.
  std::int64_t n_heads = 12;                     ///< The number of attention heads.
  std::int64_t dim = 768;                        ///< The width.
  std::int64_t hidden_dim = 3072;                ///< The feed-forward width.
  double dropout = 0.1;                          ///< The dropout of activations.
  double attention_dropout = 0.1;                ///< The dropout of attention weights.
  Activation activation = Activation::gelu;      ///< Of the feed-forward layers.
  double initializer_range = 0.02;               ///< The deviation of new weights.
  double qa_dropout = 0.1;                       ///< The dropout before the head that answers.
  double seq_classif_dropout = 0.2;              ///< The dropout before a text classifier's last layer.
  std::optional<std::int64_t> pad_token_id = 0;  ///< A token whose embedding is not trained.
  Head head = Head::none;                        ///< A `language_model` predicts masked tokens.
  std::int64_t num_labels = 2;                   ///< A classifier's classes.

  /// The same settings under BERT's names.
  BertConfig as_bert() const {
    return {.vocab_size = vocab_size,
            .hidden_size = dim,
            .num_hidden_layers = n_layers,
            .num_attention_heads = n_heads,
            .intermediate_size = hidden_dim,
            .hidden_act = activation,
            .hidden_dropout_prob = dropout,
            .attention_probs_dropout_prob = attention_dropout,
            .max_position_embeddings = max_position_embeddings,
            .type_vocab_size = 0,
            .head = head,
            .num_labels = num_labels,
            .pad_token_id = pad_token_id};
  }
};

/// BERT's block under other names, and without dropout after the attention.
template <Backend B>
struct DistilBertBlock {
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.
  BertBlock<B> block;                             ///< Does the work.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    block.attention.self.visit_as(field, "attention.q_lin", "attention.k_lin", "attention.v_lin");
    field("attention.out_lin", block.attention.output.dense);
    field("sa_layer_norm", block.attention.output.LayerNorm);
    field("ffn.lin1", block.intermediate.dense);
    field("ffn.lin2", block.output.dense);
    field("ffn.dropout", block.dropout);
    field("output_layer_norm", block.output.LayerNorm);
  }

  /// A new block.
  static DistilBertBlock make(const BertConfig& c) {
    DistilBertBlock made{BertBlock<B>::make(c)};
    made.block.drops_attention_output = false;
    return made;
  }

  /// As `BertBlock::forward`.
  Tensor<B, 3> forward(const Tensor<B, 3>& tokens, const TokenLayout<B>& layout, WantedTokens wanted) const {
    return block.forward(tokens, layout, wanted);
  }
};

/// transformers' `DistilBertModel`, and its classes with a head.
template <Backend B>
struct DistilBert {
  using Config = DistilBertConfig;                ///< What `make` takes.
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  Config config;                                     ///< Its sizes and settings.
  BertEmbeddings<B> embeddings;                      ///< From the token ids.
  Encoder<DistilBertBlock<B>> transformer;           ///< The blocks.
  TokenHeads<B> token_heads;                         ///< For masks, entities or answers.
  nn::Dropout<B> head_dropout;                       ///< Before `classifier`, or the head that answers.
  std::optional<nn::Linear<B>> pre_classifier = {};  ///< Reads the first token.
  std::optional<nn::Linear<B>> classifier = {};      ///< To the classes of a text.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("distilbert.embeddings", embeddings);
    field("distilbert.transformer", transformer);
    field("dropout", head_dropout);
    field("pre_classifier", pre_classifier);
    field("classifier", classifier);
    token_heads.visit_as(field, "vocab_transform", "vocab_layer_norm", "vocab_projector.bias");
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const TransformersNames names{
        .classes = encoder_classes("DistilBert", {"vocab_transform", "vocab_layer_norm", "vocab_projector"},
                                   {"pre_classifier", "classifier"}),
        .body = "distilbert",
        .tied = {{"distilbert.embeddings.word_embeddings.weight", "vocab_projector.weight"}},
        .unused = {"*.position_ids"},
        .tokenizer_class = "DistilBertTokenizer"};
    return {{.name = "distilbert",
             .model_type = "distilbert",
             .input = Input::text,
             .last_layer = "classifier",
             .transformers = names}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    read_fields(
        with_aliases(json,
                     {{"dim", "hidden_size"}, {"n_heads", "num_attention_heads"}, {"n_layers", "num_hidden_layers"}}),
        c);
    read_pad_token(json, c.pad_token_id);
    if (c.head == Head::language_model) require_setting(json, "tie_word_embeddings", true);
    require_divides("n_heads", c.n_heads, "dim", c.dim);
  }

  /// A new model.
  static DistilBert make(const Config& c) {
    const BertConfig sizes = c.as_bert();
    DistilBert model{.config = c,
                     .embeddings = BertEmbeddings<B>::make(sizes),
                     .transformer{make_blocks<DistilBertBlock<B>>(c.n_layers, sizes)},
                     .token_heads = TokenHeads<B>::make(sizes, c.activation),
                     .head_dropout{{c.head == Head::classifier ? c.seq_classif_dropout : c.qa_dropout}}};
    if (c.head == Head::classifier) {
      model.pre_classifier = {{c.dim, c.dim}};
      model.classifier = {{c.dim, c.num_labels}};
    }
    return initialized(std::move(model), c.initializer_range);
  }

  /// The longest sequence.
  std::int64_t context_length() const { return config.max_position_embeddings; }

  /// Maps token ids [N, T] to [N, T, width].
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    return transformer.forward(embedded(ids), TokenLayout<B>(hiding_padding(mask)));
  }

  /// What the first block reads.
  Tensor<B, 3> embedded(const Tensor<B, 2, Int>& ids) const {
    return embeddings.forward(ids, token_positions(ids, 0, config.vocab_size, context_length()));
  }

  /// Maps hidden states [N, T, width] to the logits of each token, as `TokenHeads` does.
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const {
    return token_heads.forward(token_heads.qa_outputs ? head_dropout.forward(hidden) : hidden, embeddings);
  }

  /// Maps token ids [N, T] to a classifier's logits [N, num_labels].
  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {},
                        const TextLengths& lengths = {}) const {
    const nn::Linear<B>& last = required_head(classifier, Head::classifier);
    const Tensor<B, 2> first = transformer.at_first_token(embedded(ids), mask, lengths);
    return last.forward(head_dropout.forward(relu(pre_classifier->forward(first))));
  }
};

}  // namespace kiln::models
