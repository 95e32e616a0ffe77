#pragma once

#include <cstdint>
#include <vector>

namespace kiln {

/// A small random generator (SplitMix64) that gives the same numbers with every backend and standard library.
class Generator {
 public:
  /// Starts the sequence of `seed`.
  explicit Generator(std::uint64_t seed = 0) : state_(seed) {}

  /// The generator of stream `index` under `seed`. Streams with adjacent indices are uncorrelated.
  static Generator stream(std::uint64_t seed, std::uint64_t index) {
    return Generator(Generator(Generator(seed).bits() ^ index).bits());
  }

  /// Passing this to the constructor continues the sequence.
  std::uint64_t state() const { return state_; }

  /// The next 64 random bits.
  std::uint64_t bits() {
    std::uint64_t mixed = state_ += increment;
    mixed = (mixed ^ (mixed >> 30U)) * 0xBF58476D1CE4E5B9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94D049BB133111EBU;
    return mixed ^ (mixed >> 31U);
  }

  /// Passes over `count` draws of `bits` or `uniform`, in constant time.
  void discard(std::uint64_t count) { state_ += count * increment; }

  /// Uniform in [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }
  /// A draw from the standard normal distribution.
  double normal();
  /// Uniform among 0 to `count - 1`.
  std::int64_t below(std::int64_t count);
  /// The numbers 0 to `count - 1` in random order, like `torch.randperm`.
  std::vector<std::int64_t> permutation(std::int64_t count);

 private:
  static constexpr std::uint64_t increment = 0x9E3779B97F4A7C15U;

  std::uint64_t state_;
};

/// Seeds the global generator, which initial weights, random tensors and dropout use, like `torch.manual_seed`. Loaders
/// that are made afterwards take `value` as their default seed.
void seed(std::uint64_t value);

/// Whether `seed` or `set_random_state` has been called. Until then, generated text is drawn afresh in each process.
bool is_seeded();

/// `torch.initial_seed`: the last value that `seed` was given, or 0.
std::uint64_t initial_seed();

/// The global generator's state. `torch.get_rng_state`.
std::uint64_t random_state();
/// Continues the sequence from a `random_state`. Unlike `seed`, it leaves `initial_seed` and so a loader's order alone.
void set_random_state(std::uint64_t state);

/// A new generator, seeded by the next draw from the global one, or from this thread's `LocalSeed`.
Generator next_generator();

/// While it exists, this thread uses its own generator instead of the global one. A loader makes one for each sample.
class LocalSeed {
 public:
  /// Seeds the thread's generator with `value`.
  explicit LocalSeed(std::uint64_t value);
  ~LocalSeed();
  LocalSeed(const LocalSeed&) = delete;
  LocalSeed& operator=(const LocalSeed&) = delete;

 private:
  Generator generator_;
  Generator* outer_;
};

namespace detail {

/// Lets `checkpoint` run a function twice with the same draws: the first run records them, the second replays them.
class DrawTape {
 public:
  enum class Role : std::uint8_t { record, replay };

  DrawTape(Role role, std::vector<std::uint64_t> draws = {});
  ~DrawTape();
  DrawTape(const DrawTape&) = delete;
  DrawTape& operator=(const DrawTape&) = delete;

  const std::vector<std::uint64_t>& draws() const { return draws_; }
  std::uint64_t draw();

  /// Whether this thread is in a replay, where side effects such as updating running statistics must be skipped.
  static bool is_replaying();

 private:
  Role role_;
  std::vector<std::uint64_t> draws_;
  std::size_t replayed_ = 0;
  DrawTape* outer_;
};

}  // namespace detail
}  // namespace kiln
