#include <algorithm>
#include <cmath>

#include "byte_tokens.hpp"
#include "kiln/base/error.hpp"
#include "model.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

/// SentencePiece's usual model: of all ways to cut a word into tokens, it takes the one whose scores add up to most.
class Unigram {
 public:
  Unigram(const Json& model, Vocabulary& vocabulary)
      : vocabulary_(&vocabulary),
        unknown_(setting_or(model, "unk_id", std::optional<std::int64_t>())),
        falls_back_to_bytes_(setting_or(model, "byte_fallback", false)) {
    model.allow_keys({"type", "vocab", "unk_id", "byte_fallback"});
    for (const Json& entry : model.at("vocab").items()) {
      require(entry.items().size() == 2, "each entry of vocab must be a token and its score");
      vocabulary.add(entry.items()[0].string(), static_cast<TokenId>(scores_.size()));
      scores_.push_back(entry.items()[1].real());
      require(std::isfinite(scores_.back()), "the score of '{:.40}' is {}", entry.items()[0].string(), scores_.back());
    }
    require(!scores_.empty(), "vocab is empty");
    require(!unknown_ || vocabulary.token_of(*unknown_) != nullptr, "unk_id is {}, which is no token",
            unknown_.value_or(0));
    // The search from each character is as long as the longest token.
    require(vocabulary.longest_token() <= 1024, "a token has {} bytes, but the limit is 1024",
            vocabulary.longest_token());
    constexpr double sentencepiece_penalty = 10;
    unknown_score_ = std::ranges::min(scores_) - sentencepiece_penalty;
  }

  void operator()(std::string_view word, std::vector<WordToken>& tokens) const {
    const std::vector<Cut> best = best_cuts(word);
    std::vector<WordToken> backwards;
    for (std::size_t end = word.size(); end > 0; end = best[end].begin) {
      const bool joins_unknown = best[end].id == unknown_ && !backwards.empty() && backwards.back().id == unknown_;
      if (joins_unknown)
        backwards.back().bytes.begin = best[end].begin;
      else
        backwards.push_back({best[end].id, {best[end].begin, end}});
    }
    for (auto token = backwards.rbegin(); token != backwards.rend(); ++token) {
      const bool tries_bytes = falls_back_to_bytes_ && token->id == unknown_;
      if (!tries_bytes || !append_bytes(word, token->bytes, tokens)) tokens.push_back(*token);
    }
  }

 private:
  /// The last token of the best way to cut a word up to some byte.
  struct Cut {
    double total = -HUGE_VAL;
    std::size_t begin = 0;
    TokenId id = 0;
  };

  std::vector<Cut> best_cuts(std::string_view word) const {
    std::vector<Cut> best(word.size() + 1);
    best[0].total = 0;
    for (std::size_t begin = 0, next = 0; begin < word.size(); begin = next) {
      const auto offer = [&](std::size_t end, TokenId id, double score) {
        const double total = best[begin].total + score;
        if (total > best[end].total || best[end].total == -HUGE_VAL) best[end] = {total, begin, id};
      };
      next_character(word, next);
      if (!vocabulary_->id_of(word.substr(begin, next - begin))) {
        require(unknown_.has_value(), "'{}' has no token, and the tokenizer has no unk_id",
                word.substr(begin, next - begin));
        offer(next, static_cast<TokenId>(*unknown_), unknown_score_);
      }
      for (std::size_t end = begin; end < word.size() && end - begin < vocabulary_->longest_token();) {
        next_character(word, end);
        if (const std::optional<TokenId> id = vocabulary_->id_of(word.substr(begin, end - begin)))
          offer(end, *id, scores_[*id]);
      }
    }
    return best;
  }

  /// Returns false, and appends nothing, unless each of the `bytes` of `word` has a token.
  bool append_bytes(std::string_view word, Range bytes, std::vector<WordToken>& tokens) const {
    std::vector<WordToken> spelled;
    for (std::size_t i = bytes.begin; i < bytes.end; ++i) {
      const std::optional<TokenId> id = vocabulary_->id_of(to_fallback_token(word[i]));
      if (!id) return false;
      spelled.push_back({*id, bytes});
    }
    tokens.insert(tokens.end(), spelled.begin(), spelled.end());
    return true;
  }

  const Vocabulary* vocabulary_;
  std::optional<std::int64_t> unknown_;
  bool falls_back_to_bytes_;
  std::vector<double> scores_;
  double unknown_score_;
};

}  // namespace

Model read_unigram(const Json& model, Vocabulary& vocabulary) { return Unigram(model, vocabulary); }

}  // namespace kiln::detail::tokenizer
