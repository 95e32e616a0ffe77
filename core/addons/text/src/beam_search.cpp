#include "beam_search.hpp"

#include <algorithm>
#include <cmath>

#include "kiln/base/log_sum_exp.hpp"
#include "logit_rules.hpp"

namespace kiln::detail {
namespace {

using kiln::text::EarlyStopping;
using kiln::text::GenerateOptions;
using kiln::text::Tokens;

struct Beam {
  /// With the prompt.
  Tokens tokens;
  /// The log-probability of the new ones, which for a finished beam has had the length penalty.
  double score = 0;
};

/// A beam with one more token.
struct Extension {
  double score;
  std::int64_t beam;
  std::int64_t token;
};

void to_log_probabilities(std::span<float> logits) {
  const auto log_total = static_cast<float>(log_sum_exp(logits));
  require(std::isfinite(log_total), "generate: the model's output is NaN or infinite");
  for (float& logit : logits) logit -= log_total;
}

/// Puts `item` into `best`, which is sorted by falling score and keeps at most `count`. The earlier one wins a tie.
template <class T>
void keep_best(std::vector<T>& best, T item, std::size_t count) {
  if (best.size() == count && !(item.score > best.back().score)) return;
  const auto place = std::ranges::upper_bound(best, item.score, std::greater(), &T::score);
  best.insert(place, std::move(item));
  if (best.size() > count) best.pop_back();
}

class BeamSearch {
 public:
  BeamSearch(const Tokens& prompt, const GenerateOptions& options)
      : options_(options), width_(static_cast<std::size_t>(*options.beams)), running_{{prompt}} {}

  /// The last token of each beam.
  Tokens unread_tokens() const {
    return map_operand([](const Beam& beam) { return beam.tokens.back(); }, running_);
  }

  /// Takes the `logits` of each beam, and returns for each new beam the one that it continues.
  Tokens advance(TensorData logits) {
    const std::vector<Extension> best = best_extensions(logits);
    ++written_;
    std::vector<Beam> next;
    Tokens parents;
    for (std::size_t rank = 0; rank < best.size(); ++rank) {
      Beam beam{running_[best[rank].beam].tokens, best[rank].score};
      beam.tokens.push_back(best[rank].token);
      const bool ends =
          written_ == options_.max_tokens || std::ranges::count(options_.end_tokens, best[rank].token) > 0;
      if (ends && rank < width_) keep_best(finished_, {beam.tokens, penalized(beam.score, written_)}, width_);
      if (ends || next.size() == width_) continue;
      next.push_back(std::move(beam));
      parents.push_back(best[rank].beam);
    }
    running_ = std::move(next);
    return parents;
  }

  bool is_done() const {
    if (running_.empty()) return true;
    if (finished_.size() < width_) return false;
    if (options_.early_stopping == EarlyStopping::yes) return true;
    const bool may_gain_by_growing = options_.early_stopping == EarlyStopping::never && length_penalty() > 0;
    return penalized(running_[0].score, may_gain_by_growing ? *options_.max_tokens : written_) <=
           finished_.back().score;
  }

  /// Before it is done, that may be a beam which has not ended.
  const Tokens& best_tokens() const {
    if (finished_.empty() && !running_.empty()) return running_[0].tokens;
    require(!finished_.empty(), "generate: every token is banned");
    return finished_[0].tokens;
  }

 private:
  double length_penalty() const { return options_.length_penalty.value_or(1); }
  double penalized(double score, std::int64_t length) const { return score / std::pow(length, length_penalty()); }

  /// So many that all beams can go on, even if each one's end tokens are among them.
  std::vector<Extension> best_extensions(TensorData& logits) const {
    const std::size_t count = width_ * (1 + options_.end_tokens.size());
    const auto vocabulary = static_cast<std::size_t>(logits.shape()[1]);
    std::vector<Extension> best;
    for (std::int64_t beam = 0; beam < std::ssize(running_); ++beam) {
      const std::span<float> row = logits.mutable_values<float>().subspan(beam * vocabulary, vocabulary);
      to_log_probabilities(row);
      apply_logit_rules(row, running_[beam].tokens, written_, options_);
      for (std::int64_t token = 0; token < std::ssize(row); ++token) {
        if (std::isfinite(row[token])) keep_best(best, {running_[beam].score + row[token], beam, token}, count);
      }
    }
    return best;
  }

  const GenerateOptions& options_;
  std::size_t width_;
  std::int64_t written_ = 0;
  std::vector<Beam> running_;
  std::vector<Beam> finished_;
};

}  // namespace

Tokens beam_search(Decoding& decoding, const Tokens& prompt, const GenerateOptions& options,
                   const std::function<bool()>& goes_on) {
  BeamSearch search(prompt, options);
  Tokens parents = search.advance(decoding.logits_after(prompt));
  while (goes_on() && !search.is_done())
    parents = search.advance(decoding.continue_rows(parents, search.unread_tokens()));
  return {search.best_tokens().begin() + std::ssize(prompt), search.best_tokens().end()};
}

}  // namespace kiln::detail
