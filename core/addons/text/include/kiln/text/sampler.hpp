#pragma once

#include <cstdint>
#include <span>

#include "kiln/base/random.hpp"

namespace kiln::text {

/// How a `Sampler` chooses. As in transformers, the temperature applies first, then `top_k`, then `top_p`.
struct SamplingOptions {
  double temperature = 1;  ///< Divides the logits. 0 always takes the likeliest token.
  std::int64_t top_k = 0;  ///< Keeps this many of the likeliest tokens, and any that tie with the last. 0 keeps all.
  double top_p = 1;        ///< Keeps the fewest tokens whose probabilities add up to at least this.
  std::uint64_t seed = 0;  ///< The same seed and logits give the same tokens.
};

/// Draws each next token of a language model.
class Sampler {
 public:
  /// Throws if an option is out of range.
  explicit Sampler(const SamplingOptions& options = {});

  /// Draws an index into `logits`. A logit of minus infinity bans its token; NaN and plus infinity are errors.
  std::int64_t sample(std::span<const float> logits);

 private:
  SamplingOptions options_;
  Generator generator_;
};

}  // namespace kiln::text
