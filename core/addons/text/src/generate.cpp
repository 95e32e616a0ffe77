#include "kiln/text/generate.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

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
        bytes_of_prompt_(tokenizer.decode(result.prompt_ids, {.skip_special_tokens = true}).size()),
        result_(result),
        options_(options) {
    for (const std::int64_t id : result.prompt_ids) push(id);
  }

  void push(std::int64_t id) { write(decoder_.push(id)); }
  void finish() { write(decoder_.finish()); }

 private:
  void write(std::string_view piece) {
    const std::size_t old = std::min(bytes_of_prompt_, piece.size());
    bytes_of_prompt_ -= old;
    piece.remove_prefix(old);
    result_.text += piece;
    if (options_.on_text && !piece.empty()) options_.on_text(piece);
  }

  kiln::text::StreamDecoder decoder_;
  std::size_t bytes_of_prompt_;
  Generation& result_;
  const GenerateOptions& options_;
};

}  // namespace

Generation generate(const NextLogits& next_logits, std::int64_t context_length, const kiln::text::Tokenizer& tokenizer,
                    Tokens prompt, const GenerateOptions& options) {
  const std::int64_t max_tokens = options.max_tokens.value_or(200);
  const double penalty = options.repetition_penalty.value_or(1);
  const std::int64_t ngram_size = options.no_repeat_ngram_size.value_or(0);
  require(max_tokens >= 0, "generate: max_tokens is {}, but must not be negative", max_tokens);
  require(penalty > 0 && std::isfinite(penalty), "generate: repetition_penalty is {}, but must be above 0", penalty);
  require(ngram_size >= 0, "generate: no_repeat_ngram_size is {}, but must not be negative", ngram_size);
  require(!prompt.empty(), "the prompt has no tokens");
  require(std::ssize(prompt) <= context_length, "the prompt has {} tokens, but the model's context holds {}",
          prompt.size(), context_length);
  kiln::text::Sampler sampler(options.sampling);
  Generation result{.prompt_ids = prompt};
  Continuation continuation(tokenizer, result, options);
  Tokens context = std::move(prompt);
  std::vector<double> times;
  for (bool starts_anew = true; std::ssize(result.ids) < max_tokens;) {
    if (std::ssize(context) > context_length) {
      result.is_context_full = !options.slides;
      if (result.is_context_full) break;
      context.erase(context.begin(), context.end() - (context_length + 1) / 2);
      starts_anew = true;
    }
    const auto start = std::chrono::steady_clock::now();
    TensorData logits = next_logits(starts_anew ? context : Tokens{context.back()}, starts_anew).cast(DType::f32);
    starts_anew = false;
    apply_logit_rules(logits.mutable_values<float>(), result, options);
    const std::int64_t id = sampler.sample(logits.values<float>());
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    result.ids.push_back(id);
    context.push_back(id);
    if (std::ranges::count(options.end_tokens, id) > 0) break;
    continuation.push(id);
  }
  continuation.finish();
  if (!times.empty()) result.prompt_ms = times[0];
  if (times.size() > 1) {
    std::sort(times.begin() + 1, times.end());
    result.token_ms = (times[times.size() / 2] + times[(times.size() + 1) / 2]) / 2;
  }
  return result;
}

}  // namespace kiln::detail
