#pragma once

#include "kiln/models/transformer.hpp"

namespace kiln::models {

/// The sizes of `Lstm`. The defaults suit a text's bytes.
struct LstmConfig {
  static constexpr std::string_view type_name = "LstmConfig";
  std::int64_t vocab_size = 256;       ///< The number of tokens.
  std::int64_t embedding_size = 128;   ///< The width of a token's embedding.
  std::int64_t hidden_size = 256;      ///< The width of the state.
  std::int64_t num_hidden_layers = 2;  ///< How many layers are stacked.
};

/// A recurrent language model.
template <Backend B>
struct Lstm {
  using Config = LstmConfig;                      ///< What `make` takes.
  using Cache = std::optional<nn::LSTMState<B>>;  ///< What `hidden_states` continues.

  nn::Embedding<B> embedding;  ///< Of tokens.
  nn::LSTM<B> lstm;            ///< Reads them in order.
  nn::Linear<B> fc;            ///< To the next token's logits.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const auto over_bytes = [](const ModelSizes& sizes) {
      sizes.require_unused();
      return Json::object({{"model_type", "kiln_lstm"}, {"kiln_tokens", "bytes"}});
    };
    return {{.name = "lstm",
             .model_type = "kiln_lstm",
             .input = Input::text,
             .usual_batch = {16, 128},
             .new_config = over_bytes}};
  }

  /// A new model.
  static Lstm make(const Config& c = {}) {
    return {.embedding{{c.vocab_size, c.embedding_size}},
            .lstm{{.input_size = c.embedding_size,
                   .hidden_size = c.hidden_size,
                   .num_layers = c.num_hidden_layers,
                   .batch_first = true}},
            .fc{{c.hidden_size, c.vocab_size}}};
  }

  /// The longest sequence, which has no limit.
  static std::int64_t context_length() { return INT64_MAX; }

  /// Maps token ids [N, T] to [N, T, hidden_size]. With a `cache`, they follow the tokens of earlier calls.
  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, Cache* cache = nullptr) const {
    auto [output, state] = lstm.forward_tokens(embedding, ids, cache != nullptr ? *cache : std::nullopt);
    if (cache != nullptr) *cache = state;
    return output;
  }

  /// Maps hidden states to the next tokens' logits [N, T, vocab_size].
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const { return fc.forward(hidden); }
  /// Maps token ids [N, T] to those logits.
  Tensor<B, 3> forward(const Tensor<B, 2, Int>& ids) const { return token_logits(hidden_states(ids)); }
};

}  // namespace kiln::models
