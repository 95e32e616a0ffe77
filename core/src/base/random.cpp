#include "kiln/base/random.hpp"

#include <atomic>
#include <cmath>
#include <mutex>
#include <numbers>
#include <numeric>
#include <utility>

#include "kiln/base/error.hpp"

namespace kiln {
namespace {

std::mutex shared_generator_mutex;
Generator shared_generator;
std::atomic<std::uint64_t> last_seed = 0;
std::atomic<bool> has_been_seeded = false;
thread_local Generator* local_generator = nullptr;
thread_local detail::DrawTape* active_tape = nullptr;

std::uint64_t fresh_draw() {
  if (local_generator != nullptr) return local_generator->bits();
  const std::scoped_lock lock(shared_generator_mutex);
  return shared_generator.bits();
}

}  // namespace

double Generator::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

std::int64_t Generator::below(std::int64_t count) {
  detail::require(count > 0, "a random choice needs at least 1 option, not {}", count);
  const auto range = static_cast<std::uint64_t>(count);
  const std::uint64_t biased_below = (0 - range) % range;
  std::uint64_t draw = bits();
  while (draw < biased_below) draw = bits();
  return static_cast<std::int64_t>(draw % range);
}

std::vector<std::int64_t> Generator::permutation(std::int64_t count) {
  detail::require(count >= 0, "a permutation cannot have {} entries", count);
  std::vector<std::int64_t> order(static_cast<std::size_t>(count));
  std::iota(order.begin(), order.end(), 0);
  for (; count > 1; --count) std::swap(order[count - 1], order[below(count)]);
  return order;
}

void seed(std::uint64_t value) {
  last_seed = value;
  set_random_state(value);
}

bool is_seeded() { return has_been_seeded || local_generator != nullptr; }

std::uint64_t initial_seed() { return last_seed; }

std::uint64_t random_state() {
  const std::scoped_lock lock(shared_generator_mutex);
  return shared_generator.state();
}

void set_random_state(std::uint64_t state) {
  const std::scoped_lock lock(shared_generator_mutex);
  shared_generator = Generator(state);
  has_been_seeded = true;
}

Generator next_generator() { return Generator(active_tape != nullptr ? active_tape->draw() : fresh_draw()); }

LocalSeed::LocalSeed(std::uint64_t value) : generator_(value), outer_(std::exchange(local_generator, &generator_)) {}
LocalSeed::~LocalSeed() { local_generator = outer_; }

namespace detail {

DrawTape::DrawTape(Role role, std::vector<std::uint64_t> draws)
    : role_(role), draws_(std::move(draws)), outer_(std::exchange(active_tape, this)) {}

DrawTape::~DrawTape() { active_tape = outer_; }

std::uint64_t DrawTape::draw() {
  if (role_ == Role::record) return draws_.emplace_back(outer_ != nullptr ? outer_->draw() : fresh_draw());
  require(replayed_ < draws_.size(), "checkpoint: the function draws more random numbers than in its first run");
  return draws_[replayed_++];
}

bool DrawTape::is_replaying() {
  const DrawTape* tape = active_tape;
  while (tape != nullptr && tape->role_ != Role::replay) tape = tape->outer_;
  return tape != nullptr;
}

}  // namespace detail
}  // namespace kiln
