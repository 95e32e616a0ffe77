#pragma once

#include "kiln/text/objectives.hpp"
#include "kiln/text/sampler.hpp"

namespace kiln {
namespace text {

/// The options of `generate`. `pretrained::TextModel` takes those that are not set from the model's files.
struct GenerateOptions {
  std::optional<std::int64_t> max_tokens = {};  ///< The most new tokens; by default 200.
  SamplingOptions sampling = {};                ///< How each is chosen.
  Tokens end_tokens = {};                       ///< It stops after any of these.
  /// What to do when the model's context is full: go on from the later half of it, or else stop.
  bool slides = false;
  /// Gets the new text as it is written, in pieces of whole characters.
  std::function<void(std::string_view)> on_text = {};
  /// Above 1, it lowers the logits of the tokens that the prompt and the new text have already.
  std::optional<double> repetition_penalty = {};
  /// No run of this many tokens comes twice. 0 allows any.
  std::optional<std::int64_t> no_repeat_ngram_size = {};
  /// No end token comes before there are this many new ones.
  std::optional<std::int64_t> min_tokens = {};
  /// Runs of tokens that are never completed: transformers' `bad_words_ids`.
  std::vector<Tokens> banned_words = {};
  /// Tokens that the new text does not start with: transformers' `begin_suppress_tokens`.
  Tokens banned_at_start = {};
};

/// What `generate` returns.
struct Generation {
  Tokens prompt_ids = {};        ///< The prompt's tokens.
  Tokens ids = {};               ///< The new tokens, with the end token if there was one.
  std::string text = {};         ///< Their text, without special tokens.
  double prompt_ms = 0;          ///< The time until the first new token.
  double token_ms = 0;           ///< The median time of each further one.
  bool is_context_full = false;  ///< Whether that is why it stopped.
};

}  // namespace text

namespace detail {

/// Gives the logits of the token after `tokens`, which follow those of earlier calls unless `starts_anew`.
using NextLogits = std::function<TensorData(const kiln::text::Tokens& tokens, bool starts_anew)>;

/// It refers to `model`.
template <class Model>
NextLogits next_logits_of(const Model& model) {
  return [&model, device = options_of_model(model).device, cache = typename Model::Cache()](
             const kiln::text::Tokens& tokens, bool starts_anew) mutable {
    if (starts_anew) cache = {};
    const auto ids = Tensor<nn::BackendOf<Model>, 2, Int>::from(tokens, {1, tokens.size()}, {.device = device});
    return model.token_logits(slice(model.hidden_states(ids, &cache), 1, -1)).data();
  };
}

kiln::text::Generation generate(const NextLogits& next_logits, std::int64_t context_length,
                                const kiln::text::Tokenizer& tokenizer, kiln::text::Tokens prompt,
                                const kiln::text::GenerateOptions& options);

}  // namespace detail

namespace text {

/// Continues `prompt` with a language model, token by token. Like Kiln's own, the model has a type `Cache`, and
/// `hidden_states(ids, &cache)`, `token_logits(hidden)` and `context_length()`.
template <class Model>
Generation generate(const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                    const GenerateOptions& options = {}) {
  static_assert(!AutodiffBackend<nn::BackendOf<Model>>, "generate needs no gradients; pass inner(model)");
  return detail::generate(detail::next_logits_of(model), model.context_length(), tokenizer, tokenizer.encode(prompt),
                          options);
}

}  // namespace text
}  // namespace kiln
