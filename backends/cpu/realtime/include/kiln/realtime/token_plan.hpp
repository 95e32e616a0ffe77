#pragma once

#include "kiln/graph/plans.hpp"

namespace kiln::detail {

/// A real-time plan in which a decoder reads one token. It has the steps of a `RealtimePlan`, which neither allocate
/// nor lock, but it shares them among `Cpu`'s threads, packs no weight, and writes straight into the decoder's caches.
class TokenPlan {
 public:
  /// The trace's inputs are its one open size, which is the token's position, then the token [1, 1], and then the
  /// `caches`. Its outputs are the logits and the new caches. Throws `Untraceable` if the position is used for more
  /// than to count on from it, to write into a cache, and to attend to what that holds.
  TokenPlan(const Plans::Tracer& tracer, const AnyHandles& caches);
  TokenPlan(const TokenPlan&) = delete;
  TokenPlan& operator=(const TokenPlan&) = delete;
  ~TokenPlan();

  /// False once the caches or the model's context are full, for example.
  bool takes(std::int64_t position) const;
  /// The logits, which stay until the next call.
  std::span<const float> run(std::int64_t token, std::int64_t position);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::detail
