#pragma once

#include "kiln/models/bert.hpp"

namespace kiln::models {

/// RoBERTa numbers the real tokens of `ids` [N, T] from one past the id of its padding, which is padding's position.
template <class B>
Tensor<B, 2, Int> positions_after_padding(const Tensor<B, 2, Int>& ids, const BertConfig& c) {
  const std::int64_t padding = c.pad_token_id.value();
  require_tokens(ids, 0, c.vocab_size, c.max_position_embeddings - padding - 1);
  const Tensor<B, 2, Bool> is_real = ids != padding;
  return where(is_real, cumsum(is_real, 1) + padding, padding);
}

/// The heads that RoBERTa and MPNet share. A model has one at most.
template <Backend B>
struct RobertaHeads {
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  TokenHeads<B> of_tokens;                            ///< For masks, entities or answers.
  std::optional<ClassificationHead<B>> of_text = {};  ///< Reads the first token.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("classifier", of_text);
    of_tokens.visit_as(field, "lm_head.dense", "lm_head.layer_norm", "lm_head.bias");
  }

  /// The one that `c.head` asks for, if any.
  static RobertaHeads make(const BertConfig& c) {
    RobertaHeads heads{TokenHeads<B>::make(c, Activation::gelu)};
    if (c.head == Head::classifier) {
      heads.of_text = ClassificationHead<B>::make(c.hidden_size, c.num_labels,
                                                  c.classifier_dropout.value_or(c.hidden_dropout_prob));
    }
    return heads;
  }

  /// The row of a model with these heads, whose classes start with `prefix` and whose tensors with `body`.
  static Architecture row(const std::string& model_type, const std::string& prefix, const std::string& body) {
    const TransformersNames names{.classes = encoder_classes(prefix, {"lm_head"}),
                                  .body = body,
                                  .tied = {{body + ".embeddings.word_embeddings.weight", "lm_head.decoder.weight"},
                                           {"lm_head.bias", "lm_head.decoder.bias"}},
                                  .unused = {"*.position_ids", body + ".pooler"},
                                  .tokenizer_class = prefix + "Tokenizer"};
    return {.name = model_type,
            .model_type = model_type,
            .input = Input::text,
            .last_layer = "classifier.out_proj",
            .transformers = names};
  }
};

/// transformers' `RobertaModel` and `XLMRobertaModel`, and their classes with a head.
template <Backend B>
struct Roberta {
  using Config = BertConfig;                      ///< What `make` takes. It must have a `pad_token_id`.
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  Config config;          ///< Its sizes and settings.
  BertBody<B> roberta;    ///< All but the head. It has no pooler, which no head reads.
  RobertaHeads<B> heads;  ///< The one that the config asks for.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("roberta", roberta);
    field("", heads);
  }

  /// Its rows in the registry.
  static std::vector<Architecture> architectures() {
    return {RobertaHeads<B>::row("roberta", "Roberta", "roberta"),
            RobertaHeads<B>::row("xlm-roberta", "XLMRoberta", "roberta")};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    if (json.at("model_type") == Json("roberta")) c.vocab_size = 50265;
    c.pad_token_id = 1;
    Bert<B>::read_config(json, c);
  }

  /// A new model.
  static Roberta make(const Config& c) {
    detail::require(c.pad_token_id >= 0, "a RoBERTa needs a pad_token_id, after which it numbers its positions");
    return initialized(Roberta{.config = c,
                               .roberta{BertEmbeddings<B>::make(c, c.pad_token_id),
                                        {make_blocks<BertBlock<B>>(c.num_hidden_layers, c)}},
                               .heads = RobertaHeads<B>::make(c)},
                       c.initializer_range);
  }

  /// The longest sequence.
  std::int64_t context_length() const { return config.max_position_embeddings - config.pad_token_id.value() - 1; }

  /// Maps token ids [N, T] to [N, T, width]. `types` [N, T] are zeros by default.
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {},
                             const std::optional<Tensor<B, 2, Int>>& types = {}) const {
    return roberta.encoder.forward(embedded(ids, types), TokenLayout<B>(hiding_padding(mask)));
  }

  /// What the first block reads.
  Tensor<B, 3> embedded(const Tensor<B, 2, Int>& ids, const std::optional<Tensor<B, 2, Int>>& types) const {
    return roberta.embeddings.forward(ids, positions_after_padding(ids, config), types);
  }

  /// Maps hidden states [N, T, width] to the logits of each token, as `TokenHeads` does.
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const {
    return heads.of_tokens.forward(hidden, roberta.embeddings);
  }

  /// Maps token ids [N, T] to a classifier's logits [N, num_labels].
  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask = {},
                        const std::optional<Tensor<B, 2, Int>>& types = {}, const TextLengths& lengths = {}) const {
    return required_head(heads.of_text, Head::classifier)
        .forward(roberta.encoder.at_first_token(embedded(ids, types), mask, lengths));
  }
};

}  // namespace kiln::models
