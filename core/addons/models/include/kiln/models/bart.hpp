#pragma once

#include "kiln/models/encoder_decoder.hpp"

namespace kiln::models {

/// transformers' `BartConfig`, with the defaults of BART large.
struct BartConfig {
  static constexpr std::string_view type_name = "BartConfig";
  std::int64_t vocab_size = 50265;                    ///< The number of tokens.
  std::int64_t max_position_embeddings = 1024;        ///< The longest input, and the longest output.
  std::int64_t d_model = 1024;                        ///< The width.
  std::int64_t encoder_layers = 12;                   ///< The number of the encoder's blocks.
  std::int64_t encoder_attention_heads = 16;          ///< Their attention heads.
  std::int64_t encoder_ffn_dim = 4096;                ///< Their feed-forward width.
  double encoder_layerdrop = 0;                       ///< How often a training step skips one.
  std::int64_t decoder_layers = 12;                   ///< The number of the decoder's blocks.
  std::int64_t decoder_attention_heads = 16;          ///< Their attention heads.
  std::int64_t decoder_ffn_dim = 4096;                ///< Their feed-forward width.
  double decoder_layerdrop = 0;                       ///< How often a training step skips one.
  Activation activation_function = Activation::gelu;  ///< Of the feed-forward layers.
  double dropout = 0.1;                               ///< Of the embeddings, and of what a block adds.
  double attention_dropout = 0;                       ///< Of attention weights.
  double activation_dropout = 0;                      ///< Inside the feed-forward layers.
  double classifier_dropout = 0;                      ///< Inside a classifier's head.
  double init_std = 0.02;                             ///< The deviation of new weights.
  bool scale_embedding = false;                       ///< Whether embeddings are multiplied by sqrt(d_model).
  bool has_logits_bias = true;                        ///< Whether the weights have a `final_logits_bias`.
  std::optional<std::int64_t> pad_token_id = 1;       ///< A token whose embedding is not trained.
  std::int64_t eos_token_id = 2;                      ///< A classifier reads the state at this token.
  std::int64_t decoder_start_token_id = 2;            ///< The decoder's first input.
  Head head = Head::language_model;                   ///< That, `classifier` or `none`.
  std::int64_t num_labels = 2;                        ///< A classifier's classes.
};

/// What BART's encoder and decoder each do to their token embeddings.
template <Backend B>
struct BartPositions {
  static constexpr std::int64_t offset = 2;  ///< The table's first rows are not used.

  nn::Embedding<B> embed_positions;      ///< Is added.
  nn::LayerNorm<B> layernorm_embedding;  ///< Of the sum.

  /// A new table.
  static BartPositions make(const BartConfig& c) {
    return {{{c.max_position_embeddings + offset, c.d_model}}, {{c.d_model}}};
  }
};

/// transformers' `BartForConditionalGeneration`, `BartForSequenceClassification` and `BartModel`.
template <Backend B>
struct Bart {
  using Config = BartConfig;                      ///< What `make` takes.
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  Config config;                                                  ///< Its sizes and settings.
  nn::Embedding<B> shared;                                        ///< Of tokens. It also gives the logits.
  BartPositions<B> encoder_positions;                             ///< For the input.
  BartPositions<B> decoder_positions;                             ///< For the output.
  nn::Dropout<B> dropout;                                         ///< After either.
  BartLayers<B> layers;                                           ///< The blocks.
  std::optional<nn::Buffer<B, 2>> final_logits_bias = {};         ///< [1, vocab_size].
  std::optional<ClassificationHead<B>> classification_head = {};  ///< Reads the decoder's state at the text's end.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("model.shared", shared);
    field("model.encoder", encoder_positions);
    field("model.encoder.layers", layers.encoder);
    field("model.decoder", decoder_positions);
    field("model.decoder.layers", layers.decoder);
    field("model.dropout", dropout);
    field("final_logits_bias", final_logits_bias);
    field("classification_head", classification_head);
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const std::string embedding = "model.shared.weight";
    const TransformersNames names{
        .classes = {{"BartModel", Head::none},
                    {"BartForConditionalGeneration", Head::language_model, {"lm_head", "final_logits_bias"}},
                    {"BartForSequenceClassification", Head::classifier, {"classification_head"}}},
        .body = "model",
        .tied = {{embedding, "model.encoder.embed_tokens.weight"},
                 {embedding, "model.decoder.embed_tokens.weight"},
                 {embedding, "lm_head.weight"}},
        .unused = {"model.*.version"},
        .is_encoder_decoder = true,
        .ties_embedding = true,
        .tokenizer_class = "BartTokenizer"};
    const auto note_bias = [](const Json& json, const io::StoredTensors& weights) {
      return with_presence(json, "has_logits_bias", weights, "final_logits_bias");
    };
    return {{.name = "bart",
             .model_type = "bart",
             .input = Input::text,
             .last_layer = "classification_head.out_proj",
             .transformers = names,
             .completed_config = note_bias}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    require_setting(json, "tie_word_embeddings", true);
    read_fields(with_aliases(json, {{"d_model", "hidden_size"}, {"encoder_attention_heads", "num_attention_heads"}}),
                c);
    read_pad_token(json, c.pad_token_id);
    BartLayers<B>::require_valid(c);
  }

  /// A new model.
  static Bart make(const Config& c) {
    Bart model{.config = c,
               .shared{{c.vocab_size, c.d_model, c.pad_token_id}},
               .encoder_positions = BartPositions<B>::make(c),
               .decoder_positions = BartPositions<B>::make(c),
               .dropout{{c.dropout}},
               .layers = BartLayers<B>::make(c, /*norms_first=*/false, /*key_bias=*/true)};
    if (c.head == Head::language_model && c.has_logits_bias)
      model.final_logits_bias = Tensor<B, 2>::zeros({1, c.vocab_size});
    if (c.head == Head::classifier)
      model.classification_head = ClassificationHead<B>::make(c.d_model, c.num_labels, c.classifier_dropout);
    return initialized(std::move(model), c.init_std);
  }

  /// The longest input, and the longest output.
  std::int64_t context_length() const { return config.max_position_embeddings; }

  /// Runs the encoder on token ids [N, S].
  Memory<B> encode(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    const AttentionMask<B> keys = hiding_padding(mask);
    return layers.memory_of(layers.encode(embedded(ids, 0, encoder_positions), keys), keys);
  }

  /// Maps the decoder's token ids [N, T] to [N, T, width]. With a `cache`, they follow the tokens of earlier calls.
  Tensor<B, 3> decode(const Tensor<B, 2, Int>& ids, const Memory<B>& memory, DecoderCache<B>* cache = nullptr) const {
    return layers.decode(embedded(ids, tokens_seen(cache, layers.decoder.size()), decoder_positions), memory, cache);
  }

  /// Maps token ids [N, T] to the states [N, T, width] of a decoder that writes them again, as `BartModel` does.
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    return decode(shifted_right(ids, config.decoder_start_token_id), encode(ids, mask));
  }

  /// Maps the decoder's states [N, T, width] to the next tokens' logits [N, T, vocab_size].
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const {
    if (!final_logits_bias) return linear(hidden, shared.weight);
    return linear(hidden, shared.weight, select(final_logits_bias->get(), 0, 0));
  }

  /// Maps token ids [N, T] to a classifier's logits [N, num_labels].
  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {}) const {
    return required_head(classification_head, Head::classifier)
        .forward(at_end_token(hidden_states(ids, mask), ids, mask, config.eos_token_id));
  }

 private:
  Tensor<B, 3> embedded(const Tensor<B, 2, Int>& ids, std::int64_t seen, const BartPositions<B>& side) const {
    const auto positions = token_positions(ids, seen, config.vocab_size, context_length()) + BartPositions<B>::offset;
    Tensor<B, 3> x = shared.forward(ids);
    if (config.scale_embedding) x = std::move(x) * std::sqrt(static_cast<double>(config.d_model));
    return dropout.forward(side.layernorm_embedding.forward(std::move(x) + side.embed_positions.forward(positions)));
  }
};

}  // namespace kiln::models
