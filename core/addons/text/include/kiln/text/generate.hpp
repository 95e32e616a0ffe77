#pragma once

#include "kiln/text/decoding.hpp"
#include "kiln/text/objectives.hpp"
#include "kiln/text/sampler.hpp"

namespace kiln {
namespace text {

/// When a search with as many finished texts as beams stops: transformers' `early_stopping`.
enum class EarlyStopping : std::uint8_t {
  no,     ///< Once no beam would beat the worst of them if it ended now.
  yes,    ///< At once.
  never,  ///< Once no beam can beat it, however long it grows.
};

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
  /// Above 1, it keeps this many of the likeliest texts at each step, and draws nothing: transformers' `num_beams`.
  std::optional<std::int64_t> beams = {};
  /// Finished beams are ranked by their log-probability over their length to this power; by default 1.
  std::optional<double> length_penalty = {};
  /// When the beams stop; by default `no`.
  std::optional<EarlyStopping> early_stopping = {};
  /// The first new token, whatever the model says: transformers' `forced_bos_token_id`.
  std::optional<std::int64_t> forced_first_token = {};
  /// One of these is the last token, if there are `max_tokens`: transformers' `forced_eos_token_id`.
  Tokens forced_last_tokens = {};
  /// May change the next token's logits, after all of the above. It also gets the new tokens so far.
  std::function<void(std::span<float> logits, std::span<const std::int64_t> ids)> on_logits = {};
  /// It stops once the new text has one of these, which is then left out of the text.
  std::vector<std::string> stop_strings = {};
  /// Is taken from the logit of each token that the new text has already.
  double presence_penalty = 0;
  /// The same, once for each time that it came.
  double frequency_penalty = 0;
  /// Is asked after each token whether to stop there. It may read a flag that another thread or a signal sets.
  std::function<bool()> should_stop = {};
};

/// What `generate` returns.
struct Generation {
  Tokens prompt_ids = {};          ///< The prompt's tokens.
  Tokens ids = {};                 ///< The new tokens, with the end token if there was one.
  std::string text = {};           ///< Their text, without special tokens.
  double prompt_ms = 0;            ///< The time until the first new token.
  double token_ms = 0;             ///< The median time of each further one.
  bool is_context_full = false;    ///< Whether that is why it stopped.
  bool is_cancelled = false;       ///< Whether `should_stop` is why.
  std::int64_t reused_tokens = 0;  ///< How many of the prompt's tokens a `Conversation` did not have to read again.
};

}  // namespace text

namespace detail {

inline constexpr std::int64_t usual_max_tokens = 200;
/// A translation is about as long as its source, and must not end at the usual limit.
inline std::int64_t max_tokens_for(const kiln::text::Tokens& source) {
  return std::max(usual_max_tokens, 2 * std::ssize(source));
}

void require_prompt_fits(const kiln::text::Tokens& prompt, std::int64_t context_length);

/// Goes on from what `decoding` has read of `prompt` before, if anything.
kiln::text::Generation generate(Decoding& decoding, std::int64_t context_length, const kiln::text::Tokenizer& tokenizer,
                                kiln::text::Tokens prompt, kiln::text::GenerateOptions options);

struct Prompt {
  kiln::text::Tokens ids;
  kiln::text::GenerateOptions options;
};

/// The same for several, in one batch if the model and the options allow that.
std::vector<kiln::text::Generation> generate_each(Decoding& decoding, std::int64_t context_length,
                                                  const kiln::text::Tokenizer& tokenizer, std::vector<Prompt> prompts);

}  // namespace detail

namespace text {

/// Continues `prompt` with a language model, token by token. Like Kiln's own, the model has a type `Cache`, and
/// `hidden_states(ids, &cache)`, `token_logits(hidden)` and `context_length()`. An encoder-decoder, such as
/// `models::T5`, reads the prompt and writes a new text.
template <class Model>
Generation generate(const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                    GenerateOptions options = {}) {
  static_assert(!AutodiffBackend<nn::BackendOf<Model>>, "generate needs no gradients; pass inner(model)");
  const Tokens ids = tokenizer.encode(prompt);
  if constexpr (detail::EncoderDecoder<Model>) {
    if (!options.max_tokens) options.max_tokens = detail::max_tokens_for(ids);
    const auto decoding = detail::decoding_of(model, model.encode(detail::ids_for(model, pad({ids}))));
    Generation result =
        detail::generate(*decoding, model.context_length(), tokenizer, {model.config.decoder_start_token_id}, options);
    result.prompt_ids = ids;
    return result;
  } else {
    return detail::generate(*detail::decoding_of(model), model.context_length(), tokenizer, ids, options);
  }
}

}  // namespace text
}  // namespace kiln
