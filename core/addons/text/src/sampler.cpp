#include "kiln/text/sampler.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "kiln/base/error.hpp"

namespace kiln::text {
namespace {

constexpr float infinite_logit = std::numeric_limits<float>::infinity();

struct Candidate {
  double weight;
  std::int64_t id;
};

double total_weight(const std::vector<Candidate>& candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

/// Throws unless it is finite. Whole blocks of lanes let the compiler use vectors.
float largest_logit(std::span<const float> logits) {
  constexpr std::size_t lanes = 16;
  const auto is_bad = [](float logit) { return !(logit < infinite_logit); };
  std::array<float, lanes> largest;
  std::array<int, lanes> bad{};
  largest.fill(-infinite_logit);
  const auto take = [&](std::size_t first, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      largest[i] = std::max(largest[i], logits[first + i]);
      bad[i] |= static_cast<int>(is_bad(logits[first + i]));
    }
  };
  const std::size_t whole = logits.size() / lanes * lanes;
  for (std::size_t first = 0; first < whole; first += lanes) take(first, lanes);
  take(whole, logits.size() - whole);
  if (std::ranges::max(bad) != 0) {
    const auto found = std::ranges::find_if(logits, is_bad);
    detail::fail("sample: the logit of token {} is {}", found - logits.begin(),
                 std::isnan(*found) ? "NaN" : "infinite");
  }
  const float best = std::ranges::max(largest);
  detail::require(best > -infinite_logit, "sample: every logit is minus infinity");
  return best;
}

float kth_largest(std::span<const float> logits, std::int64_t k) {
  std::vector<float> copy(logits.begin(), logits.end());
  std::ranges::nth_element(copy, copy.begin() + (k - 1), std::greater());
  return copy[k - 1];
}

/// The fewest candidates that hold `top_p` of the weight. A heap sorts only those.
std::vector<Candidate> nucleus_of(std::vector<Candidate> candidates, double top_p) {
  const double total = total_weight(candidates);
  // Candidates this light weigh less, all together, than what is cut off.
  const double negligible = (1 - top_p) * total / static_cast<double>(2 * candidates.size());
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.weight < negligible; });
  // Ties go by id, so that the order is the same with every standard library.
  const auto is_lighter = [](const Candidate& a, const Candidate& b) {
    return a.weight < b.weight || (a.weight == b.weight && a.id > b.id);
  };
  std::ranges::make_heap(candidates, is_lighter);
  std::vector<Candidate> nucleus;
  for (double kept = 0; kept < top_p * total && !candidates.empty(); candidates.pop_back()) {
    std::ranges::pop_heap(candidates, is_lighter);
    nucleus.push_back(candidates.back());
    kept += candidates.back().weight;
  }
  return nucleus;
}

/// Greedy decoding draws nothing, so it leaves the global generator alone.
Generator generator_for(const SamplingOptions& options) {
  if (options.seed || options.temperature == 0) return Generator(options.seed.value_or(0));
  if (is_seeded()) return next_generator();
  std::random_device entropy;
  return Generator::stream(entropy(), entropy());
}

}  // namespace

Sampler::Sampler(const SamplingOptions& options)
    : temperature_(options.temperature.value_or(1)),
      top_k_(options.top_k.value_or(0)),
      top_p_(options.top_p.value_or(1)),
      min_p_(options.min_p.value_or(0)),
      generator_(generator_for(options)) {
  detail::require(std::isfinite(temperature_) && temperature_ >= 0,
                  "Sampler: the temperature must be finite and at least 0, not {}", temperature_);
  detail::require(top_k_ >= 0, "Sampler: top_k must be at least 0, not {}", top_k_);
  detail::require(top_p_ > 0 && top_p_ <= 1, "Sampler: top_p must be above 0 and at most 1, not {}", top_p_);
  detail::require(min_p_ >= 0 && min_p_ <= 1, "Sampler: min_p must be from 0 to 1, not {}", min_p_);
}

std::int64_t Sampler::sample(std::span<const float> logits) {
  detail::require(!logits.empty(), "sample: there are no logits");
  const float best = largest_logit(logits);
  if (temperature_ == 0) return std::ranges::find(logits, best) - logits.begin();

  const bool has_top_k = top_k_ > 0 && top_k_ < std::ssize(logits);
  const float lowest = has_top_k ? kth_largest(logits, top_k_) : -infinite_logit;
  std::vector<Candidate> candidates;
  candidates.reserve(has_top_k ? top_k_ : std::ssize(logits));
  for (std::int64_t id = 0; id < std::ssize(logits); ++id) {
    if (logits[id] < lowest) continue;
    const double weight = std::exp((static_cast<double>(logits[id]) - best) / temperature_);
    if (weight > 0) candidates.push_back({.weight = weight, .id = id});
  }
  if (top_p_ < 1) candidates = nucleus_of(std::move(candidates), top_p_);
  // The likeliest token weighs 1.
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.weight < min_p_; });

  double left = generator_.uniform() * total_weight(candidates);
  for (const Candidate& candidate : candidates) {
    left -= candidate.weight;
    if (left < 0) return candidate.id;
  }
  return candidates.back().id;  // only by rounding
}

}  // namespace kiln::text
