#include "kiln/text/generate.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <list>

#include "beam_search.hpp"
#include "continuation.hpp"
#include "kiln/base/option.hpp"
#include "logit_rules.hpp"

namespace kiln::detail {
namespace {

using kiln::text::GenerateOptions;
using kiln::text::Generation;
using kiln::text::Tokenizer;
using kiln::text::Tokens;

/// Notes how long each token takes.
class TokenClock {
 public:
  void end_token() {
    const auto now = std::chrono::steady_clock::now();
    times_.push_back(std::chrono::duration<double, std::milli>(now - std::exchange(start_, now)).count());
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
  require(std::isfinite(options.presence_penalty + options.frequency_penalty),
          "generate: presence_penalty and frequency_penalty must be finite");
  require(std::ranges::count(options.stop_strings, "") == 0, "generate: a stop string is empty");
  require(beams == 1 || options.stop_strings.empty(), "Kiln does not look for stop strings in {} beams; choose {} 1",
          beams, option("beams"));
  const kiln::text::SamplingOptions& how = options.sampling;
  const bool samples = how.temperature ? *how.temperature > 0 : how.top_k || how.top_p || how.min_p;
  require(beams == 1 || !samples, "Kiln does not draw tokens for {} beams; choose {} 0, or {} 1", beams,
          option("temperature"), option("beams"));
}

/// `options` with their defaults, and with an end token for each stop string that is a special token and so has no
/// text.
GenerateOptions checked(GenerateOptions options, const Tokenizer& tokenizer) {
  if (!options.max_tokens) options.max_tokens = usual_max_tokens;
  require_valid(options);
  for (const std::string& each : options.stop_strings) {
    const std::optional<std::int64_t> id = tokenizer.id_of(each);
    if (id && tokenizer.decode({&*id, 1}, {.skip_special_tokens = true}).empty()) options.end_tokens.push_back(*id);
  }
  return options;
}

/// One text, while it is written.
class Writer {
 public:
  Writer(const Tokenizer& tokenizer, std::int64_t context_length, Prompt prompt)
      : options_(checked(std::move(prompt.options), tokenizer)),
        context_length_(context_length),
        result_{.prompt_ids = prompt.ids},
        tokens_(std::move(prompt.ids)),
        sampler_(options_.beams > 1 ? kiln::text::SamplingOptions{.temperature = 0} : options_.sampling),
        continuation_(tokenizer, tokens_, options_),
        is_done_(options_.max_tokens == 0) {
    require_prompt_fits(tokens_, context_length);
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  bool is_done() const { return is_done_; }
  const Tokens& tokens() const { return tokens_; }
  /// Whether it only ever adds one token to what the model has read.
  bool suits_a_batch() const {
    const bool may_slide = options_.slides && std::ssize(tokens_) + *options_.max_tokens > context_length_;
    return !is_done_ && options_.beams.value_or(1) == 1 && !may_slide;
  }

  /// Chooses the next token.
  void take(std::span<float> logits) {
    apply_logit_rules(logits, tokens_, std::ssize(result_.ids), options_);
    const bool is_end = add(sampler_.sample(logits));
    is_done_ = is_end || continuation_.has_stopped() || std::ssize(result_.ids) == options_.max_tokens;
    result_.is_context_full = !is_done_ && !options_.slides && std::ssize(tokens_) > context_length_;
    is_done_ = !goes_on() || is_done_ || result_.is_context_full;
  }

  void write_alone(Decoding& decoding) {
    if (is_done_) return;
    clock_ = {};
    if (options_.beams > 1) return write_by_beams(decoding);
    for (std::int64_t first = 0; !is_done_;) {
      if (std::ssize(tokens_) - first > context_length_) first = std::ssize(tokens_) - (context_length_ + 1) / 2;
      TensorData logits = decoding.logits_after(std::span(tokens_).subspan(first));
      if (result_.ids.empty()) result_.reused_tokens = decoding.reused_tokens();
      take(logits.mutable_values<float>());
    }
  }

  Generation finish() {
    result_.text = continuation_.finish();
    clock_.write_to(result_);
    return std::move(result_);
  }

 private:
  /// Returns whether it is an end token.
  bool add(std::int64_t id) {
    result_.ids.push_back(id);
    if (std::ranges::count(options_.end_tokens, id) > 0) return true;
    tokens_.push_back(id);
    continuation_.push(id);
    return false;
  }

  /// Ends the time of a token, and asks the caller about the next.
  bool goes_on() {
    clock_.end_token();
    result_.is_cancelled = !is_done_ && options_.should_stop && options_.should_stop();
    return !result_.is_cancelled;
  }

  /// The text is known only at the end, since any beam may yet win.
  void write_by_beams(Decoding& decoding) {
    // The last token is not read, so it needs no room.
    const std::int64_t room = context_length_ - std::ssize(tokens_) + 1;
    const bool is_short_of_room = room < options_.max_tokens;
    if (is_short_of_room) options_.max_tokens = room;
    bool has_ended = false;
    for (const std::int64_t id : beam_search(decoding, result_.prompt_ids, options_, [&] { return goes_on(); }))
      has_ended = add(id);
    result_.is_context_full = is_short_of_room && !has_ended && !result_.is_cancelled;
  }

  GenerateOptions options_;
  std::int64_t context_length_;
  Generation result_;
  /// The prompt's and the new ones.
  Tokens tokens_;
  kiln::text::Sampler sampler_;
  Continuation continuation_;
  TokenClock clock_;
  bool is_done_;
};

/// A text that has ended leaves the batch.
void write_together(Decoding& decoding, std::vector<Writer*> writers) {
  TensorData logits = decoding.start_rows(map_operand([](const Writer* each) { return each->tokens(); }, writers));
  const auto vocabulary = static_cast<std::size_t>(logits.shape()[1]);
  while (true) {
    Tokens rows;
    Tokens ids;
    for (std::int64_t row = 0; row < std::ssize(writers); ++row) {
      writers[row]->take(logits.mutable_values<float>().subspan(row * vocabulary, vocabulary));
      if (writers[row]->is_done()) continue;
      rows.push_back(row);
      ids.push_back(writers[row]->tokens().back());
    }
    if (rows.empty()) return;
    std::erase_if(writers, [](const Writer* each) { return each->is_done(); });
    logits = decoding.continue_rows(rows, ids);
  }
}

}  // namespace

void require_prompt_fits(const Tokens& prompt, std::int64_t context_length) {
  require(!prompt.empty(), "the prompt has no tokens");
  require(std::ssize(prompt) <= context_length, "the prompt has {} tokens, but the model's context holds {}",
          prompt.size(), context_length);
}

Generation generate(Decoding& decoding, std::int64_t context_length, const Tokenizer& tokenizer, Tokens prompt,
                    GenerateOptions options) {
  Writer writer(tokenizer, context_length, {std::move(prompt), std::move(options)});
  writer.write_alone(decoding);
  return writer.finish();
}

std::vector<Generation> generate_each(Decoding& decoding, std::int64_t context_length, const Tokenizer& tokenizer,
                                      std::vector<Prompt> prompts) {
  std::list<Writer> writers;
  std::vector<Writer*> batch;
  for (Prompt& prompt : prompts) {
    Writer& writer = writers.emplace_back(tokenizer, context_length, std::move(prompt));
    if (decoding.can_join_rows() && writer.suits_a_batch()) batch.push_back(&writer);
  }
  if (batch.size() > 1) write_together(decoding, batch);
  std::vector<Generation> results;
  for (Writer& writer : writers) {
    writer.write_alone(decoding);
    results.push_back(writer.finish());
  }
  return results;
}

}  // namespace kiln::detail
