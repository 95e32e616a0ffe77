#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kiln/base/random.hpp"

namespace kiln::text {

/// How a `Sampler` chooses. As in transformers, the temperature applies first, then `top_k`, `top_p` and `min_p`.
/// One that is not set changes nothing, except that `pretrained::TextModel` takes it from the model's files.
struct SamplingOptions {
  std::optional<double> temperature = {};  ///< Divides the logits. 0 always takes the likeliest token.
  /// Keeps this many of the likeliest tokens, and any that tie with the last. 0 keeps all.
  std::optional<std::int64_t> top_k = {};
  std::optional<double> top_p = {};  ///< Keeps the fewest tokens whose probabilities add up to at least this.
  /// The same seed and logits give the same tokens. By default it is drawn from the global generator if `seed` has
  /// been called, and else is another each time.
  std::optional<std::uint64_t> seed = {};
  std::optional<double> min_p = {};  ///< Keeps the tokens that have this share of the likeliest one's probability.
};

/// Draws each next token of a language model.
class Sampler {
 public:
  /// Throws if an option is out of range.
  explicit Sampler(const SamplingOptions& options = {});

  /// Draws an index into `logits`. A logit of minus infinity bans its token; NaN and plus infinity are errors.
  std::int64_t sample(std::span<const float> logits);

 private:
  double temperature_;
  std::int64_t top_k_;
  double top_p_;
  double min_p_;
  Generator generator_;
};

}  // namespace kiln::text
