#include "logit_rules.hpp"

#include <algorithm>
#include <limits>
#include <set>

namespace kiln::detail {
namespace {

using TokenSpan = std::span<const std::int64_t>;

/// A tokenizer may have ids that the model never predicts.
bool has_logit(std::span<float> logits, std::int64_t id) { return id >= 0 && id < std::ssize(logits); }

void ban(std::span<float> logits, std::int64_t id) {
  if (has_logit(logits, id)) logits[id] = -std::numeric_limits<float>::infinity();
}

/// Bans the last token of `word` if the others are the end of `tokens`.
void ban_completion(std::span<float> logits, TokenSpan tokens, TokenSpan word) {
  if (word.empty() || word.size() > tokens.size() + 1) return;
  const std::size_t started = word.size() - 1;
  if (std::ranges::equal(word.first(started), tokens.last(started))) ban(logits, word.back());
}

void penalize_repeats(std::span<float> logits, TokenSpan tokens, float penalty) {
  for (const std::int64_t id : std::set(tokens.begin(), tokens.end())) {
    if (has_logit(logits, id)) logits[id] = logits[id] < 0 ? logits[id] * penalty : logits[id] / penalty;
  }
}

void penalize_written(std::span<float> logits, TokenSpan written, const kiln::text::GenerateOptions& options) {
  std::set<std::int64_t> seen;
  for (const std::int64_t id : written)
    logits[id] -=
        static_cast<float>(options.frequency_penalty + (seen.insert(id).second ? options.presence_penalty : 0));
}

void allow_only(std::span<float> logits, TokenSpan ids) {
  std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
  for (const std::int64_t id : ids) {
    require(has_logit(logits, id), "generate: the token {} is forced, but the model has only {}", id, logits.size());
    logits[id] = 0;
  }
}

}  // namespace

void apply_logit_rules(std::span<float> logits, TokenSpan tokens, std::int64_t written,
                       const kiln::text::GenerateOptions& options) {
  if (options.repetition_penalty.value_or(1) != 1)
    penalize_repeats(logits, tokens, static_cast<float>(*options.repetition_penalty));
  if (options.presence_penalty != 0 || options.frequency_penalty != 0)
    penalize_written(logits, tokens.last(static_cast<std::size_t>(written)), options);
  if (const auto size = static_cast<std::size_t>(options.no_repeat_ngram_size.value_or(0)); size > 0) {
    for (std::size_t first = 0; first + size <= tokens.size(); ++first)
      ban_completion(logits, tokens, tokens.subspan(first, size));
  }
  for (const kiln::text::Tokens& word : options.banned_words) ban_completion(logits, tokens, word);
  if (written < options.min_tokens.value_or(0)) {
    for (const std::int64_t id : options.end_tokens) ban(logits, id);
  }
  if (written == 0) {
    for (const std::int64_t id : options.banned_at_start) ban(logits, id);
    if (options.forced_first_token) allow_only(logits, {&*options.forced_first_token, 1});
  }
  if (written + 1 == options.max_tokens && !options.forced_last_tokens.empty())
    allow_only(logits, options.forced_last_tokens);
  if (options.on_logits) options.on_logits(logits, tokens.last(static_cast<std::size_t>(written)));
}

}  // namespace kiln::detail
