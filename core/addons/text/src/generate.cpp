#include "kiln/text/generate.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "beam_search.hpp"
#include "decoder.hpp"
#include "kiln/base/option.hpp"
#include "logit_rules.hpp"

namespace kiln::detail {
namespace {

using kiln::text::GenerateOptions;
using kiln::text::Generation;
using kiln::text::Tokens;

/// Decodes the new tokens as a continuation of the prompt, since a decoder treats the start of a text differently.
class Continuation {
 public:
  Continuation(const kiln::text::Tokenizer& tokenizer, Generation& result, const GenerateOptions& options)
      : decoder_(tokenizer, {.skip_special_tokens = true}),
        cleans_up_(tokenizer.cleans_up_spaces()),
        bytes_of_prompt_(tokenizer.decode(result.prompt_ids, {.skip_special_tokens = true}).size()),
        result_(result),
        options_(options) {
    for (const std::int64_t id : result.prompt_ids) push(id);
  }

  void push(std::int64_t id) { write(decoder_.push(id), false); }
  void finish() { write(decoder_.finish(), true); }

 private:
  void write(std::string_view decoded, bool is_last) {
    const std::size_t old = std::min(bytes_of_prompt_, decoded.size());
    bytes_of_prompt_ -= old;
    unclean_ += decoded.substr(old);
    if (cleans_up_ && !is_last &&
        unclean_.find(' ', unclean_.size() - std::min<std::size_t>(unclean_.size(), 3)) != std::string::npos)
      return;
    const std::string piece =
        cleans_up_ ? tokenizer::without_split_spaces(std::exchange(unclean_, "")) : std::exchange(unclean_, "");
    result_.text += piece;
    if (options_.on_text && !piece.empty()) options_.on_text(piece);
  }

  kiln::text::StreamDecoder decoder_;
  bool cleans_up_;
  std::string unclean_;
  std::size_t bytes_of_prompt_;
  Generation& result_;
  const GenerateOptions& options_;
};

/// Notes how long each token takes.
class TokenClock {
 public:
  void start() { start_ = std::chrono::steady_clock::now(); }
  void end_token() {
    times_.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_).count());
    start();
  }

  void write_to(Generation& result) {
    if (!times_.empty()) result.prompt_ms = times_[0];
    if (times_.size() < 2) return;
    std::sort(times_.begin() + 1, times_.end());
    result.token_ms = (times_[times_.size() / 2] + times_[(times_.size() + 1) / 2]) / 2;
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<double> times_;
};

void require_valid(const GenerateOptions& options) {
  const double penalty = options.repetition_penalty.value_or(1);
  const std::int64_t ngram_size = options.no_repeat_ngram_size.value_or(0);
  const std::int64_t beams = options.beams.value_or(1);
  require(options.max_tokens >= 0, "generate: max_tokens is {}, but must not be negative", *options.max_tokens);
  require(penalty > 0 && std::isfinite(penalty), "generate: repetition_penalty is {}, but must be above 0", penalty);
  require(ngram_size >= 0, "generate: no_repeat_ngram_size is {}, but must not be negative", ngram_size);
  require(beams >= 1 && beams <= 1024, "generate: beams is {}, but must be from 1 to 1024", beams);
  require(std::isfinite(options.length_penalty.value_or(1)), "generate: length_penalty must be finite");
  const kiln::text::SamplingOptions& how = options.sampling;
  const bool samples = how.temperature ? *how.temperature > 0 : how.top_k || how.top_p || how.min_p;
  require(beams == 1 || !samples, "Kiln does not draw tokens for {} beams; choose {} 0, or {} 1", beams,
          option("temperature"), option("beams"));
}

bool is_end_token(std::int64_t id, const GenerateOptions& options) {
  return std::ranges::count(options.end_tokens, id) > 0;
}

/// Takes one token after the other, and never goes back.
void write_by_sampling(Decoding& decoding, std::int64_t context_length, const GenerateOptions& options,
                       Generation& result, Continuation& continuation, TokenClock& clock) {
  kiln::text::Sampler sampler(options.sampling);
  Tokens tokens = result.prompt_ids;
  Tokens unread = tokens;
  for (std::int64_t in_cache = 0; std::ssize(result.ids) < options.max_tokens;) {
    if (in_cache + std::ssize(unread) > context_length) {
      result.is_context_full = !options.slides;
      if (result.is_context_full) return;
      unread.assign(tokens.end() - (context_length + 1) / 2, tokens.end());
      decoding.restart();
      in_cache = 0;
    }
    clock.start();
    TensorData logits = decoding.next_logits(kiln::text::pad({unread}));
    in_cache += std::ssize(unread);
    apply_logit_rules(logits.mutable_values<float>(), tokens, std::ssize(result.ids), options);
    const std::int64_t id = sampler.sample(logits.values<float>());
    clock.end_token();
    result.ids.push_back(id);
    if (is_end_token(id, options)) return;
    continuation.push(id);
    tokens.push_back(id);
    unread = {id};
  }
}

/// The text is known only at the end, since any beam may yet win.
void write_by_beams(Decoding& decoding, std::int64_t context_length, GenerateOptions options, Generation& result,
                    Continuation& continuation, TokenClock& clock) {
  // The last token is not read, so it needs no room.
  const std::int64_t room = context_length - std::ssize(result.prompt_ids) + 1;
  const bool is_short_of_room = room < options.max_tokens;
  if (is_short_of_room) options.max_tokens = room;
  result.ids = beam_search(decoding, result.prompt_ids, options, [&] { clock.end_token(); });
  result.is_context_full = is_short_of_room && !is_end_token(result.ids.back(), options);
  for (const std::int64_t id : result.ids) {
    if (!is_end_token(id, options)) continuation.push(id);
  }
}

}  // namespace

Generation generate(Decoding& decoding, std::int64_t context_length, const kiln::text::Tokenizer& tokenizer,
                    Tokens prompt, GenerateOptions options) {
  if (!options.max_tokens) options.max_tokens = usual_max_tokens;
  require_valid(options);
  require(!prompt.empty(), "the prompt has no tokens");
  require(std::ssize(prompt) <= context_length, "the prompt has {} tokens, but the model's context holds {}",
          prompt.size(), context_length);
  Generation result{.prompt_ids = std::move(prompt)};
  Continuation continuation(tokenizer, result, options);
  TokenClock clock;
  decoding.restart();
  if (options.beams > 1 && options.max_tokens > 0)
    write_by_beams(decoding, context_length, options, result, continuation, clock);
  else
    write_by_sampling(decoding, context_length, options, result, continuation, clock);
  continuation.finish();
  clock.write_to(result);
  return result;
}

}  // namespace kiln::detail
