#pragma once

#include "kiln/models/transformer.hpp"
#include "kiln/text/generate.hpp"

namespace kiln::detail {

/// A text model with its type erased. Batches are padded as `text::pad_pairs` does it.
struct TextFunctions {
  using OfBatch = std::function<TensorData(const TensorData&)>;

  std::int64_t context_length = 0;
  OfBatch hidden_states = {};
  /// What its head gives, or without one the hidden states.
  OfBatch predict = {};
  /// Empty for an encoder.
  std::function<TokenReader()> start_reading = {};

  template <class Model>
  static TextFunctions of(Model given) {
    const auto model = std::make_shared<const Model>(std::move(given));
    const auto batch_of = [device = options_of_model(*model).device](const TensorData& padded) {
      return TokenBatch<nn::BackendOf<Model>>::from(padded, device);
    };
    // A decoder's tokens do not look ahead, so padding at the end needs no mask.
    const auto hidden = [model](const auto& batch) {
      if constexpr (requires { typename Model::Cache; })
        return model->hidden_states(batch.ids);
      else
        return model->hidden_states(batch.ids, batch.mask, batch.types);
    };
    TextFunctions functions{.context_length = model->context_length()};
    functions.hidden_states = [=](const TensorData& padded) { return hidden(batch_of(padded)).data(); };
    functions.predict = [=](const TensorData& padded) {
      const auto batch = batch_of(padded);
      if constexpr (requires { model->config.head; }) {
        if (model->config.head == models::Head::classifier) return batch.classified_by(*model).data();
        if (model->config.head == models::Head::none) return hidden(batch).data();
      }
      return model->token_logits(hidden(batch)).data();
    };
    if constexpr (requires { typename Model::Cache; })
      functions.start_reading = [model] { return TokenReader::of(*model); };
    return functions;
  }
};

}  // namespace kiln::detail
