#pragma once

#include "kiln/models/relative_bias.hpp"
#include "kiln/models/roberta.hpp"

namespace kiln::models {

/// BERT's block under MPNet's names.
template <Backend B>
struct MpnetBlock {
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.
  BertBlock<B> block;                             ///< Does the work.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    block.attention.self.visit_as(field, "attention.attn.q", "attention.attn.k", "attention.attn.v");
    field("attention.attn.o", block.attention.output.dense);
    field("attention.LayerNorm", block.attention.output.LayerNorm);
    field("intermediate", block.intermediate);
    field("output", block.output);
    field("dropout", block.dropout);
  }

  /// A new block.
  static MpnetBlock make(const BertConfig& c) { return {BertBlock<B>::make(c)}; }
};

/// transformers' `MPNetModel`, and its classes with a head: a RoBERTa whose attention also knows distances.
template <Backend B>
struct Mpnet {
  using Config = BertConfig;                      ///< What `make` takes. It has no token types, and pads with 1.
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  Config config;                      ///< Its sizes and settings.
  BertEmbeddings<B> embeddings;       ///< From the token ids.
  std::vector<MpnetBlock<B>> layers;  ///< The blocks.
  RelativeBias<B> bias;               ///< For the attention of all.
  RobertaHeads<B> heads;              ///< The one that the config asks for.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("mpnet.embeddings", embeddings);
    field("mpnet.encoder.layer", layers);
    field("mpnet.encoder.relative_attention_bias", bias);
    field("", heads);
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() { return {RobertaHeads<B>::row("mpnet", "MPNet", "mpnet")}; }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    // transformers uses 32 buckets, whatever this says.
    require_setting(json, "relative_attention_num_buckets", 32);
    c.vocab_size = 30527;
    Bert<B>::read_config(json, c);
  }

  /// A new model.
  static Mpnet make(Config c) {
    c.type_vocab_size = 0;
    c.pad_token_id = 1;
    return initialized(Mpnet{.config = c,
                             .embeddings = BertEmbeddings<B>::make(c, c.pad_token_id),
                             .layers = make_blocks<MpnetBlock<B>>(c.num_hidden_layers, c),
                             .bias = RelativeBias<B>::make(32, c.num_attention_heads, 128, /*looks_ahead=*/true),
                             .heads = RobertaHeads<B>::make(c)},
                       c.initializer_range);
  }

  /// The longest sequence.
  std::int64_t context_length() const { return config.max_position_embeddings - 2; }

  /// Maps token ids [N, T] to [N, T, width].
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    Tensor<B, 3> x = embeddings.forward(ids, positions_after_padding(ids, config));
    const TokenLayout<B> layout(bias.forward(ids.size(1), ids.size(1), mask));
    for (const MpnetBlock<B>& layer : layers) x = layer.block.forward(x, layout);
    return x;
  }

  /// Maps hidden states [N, T, width] to the logits of each token, as `TokenHeads` does.
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const { return heads.of_tokens.forward(hidden, embeddings); }

  /// Maps token ids [N, T] to a classifier's logits [N, num_labels].
  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    return required_head(heads.of_text, Head::classifier).forward(select(hidden_states(ids, mask), 1, 0));
  }
};

}  // namespace kiln::models
