#include "deferred.hpp"

#include <vector>

namespace kiln::detail::cpu {
namespace {

struct State : Header {
  explicit State(Array made)
      : Header{made.meta}, strides(made.strides), data(made.data), storage(std::move(made.storage)) {}
  State(const TensorMeta& described, std::shared_ptr<const Recipe> how)
      : Header{described}, is_pending(true), stays_encoded(how->stays_encoded()), recipe(std::move(how)) {}

  void make() {
    const std::scoped_lock lock(mutex);
    if (recipe == nullptr) return;
    Array made = recipe->make(meta);
    strides = made.strides;
    data = made.data;
    storage = std::move(made.storage);
    recipe.reset();
    is_pending.store(false, std::memory_order_release);
  }

  Dims strides;
  std::byte* data = nullptr;
  std::shared_ptr<Storage> storage;

  std::atomic<bool> is_pending = false;
  bool stays_encoded = false;
  std::mutex mutex;
  std::shared_ptr<const Recipe> recipe;
};

/// Weak references to the deferred tensors, oldest first, for `sync`. Expired ones are removed now and then.
class Backlog {
 public:
  static Backlog& instance() {
    static auto* const backlog = new Backlog;  // never destroyed, since static objects may still compute
    return *backlog;
  }

  void add(const std::shared_ptr<State>& state) {
    const std::scoped_lock lock(mutex_);
    if (states_.size() >= next_sweep_) {
      std::erase_if(states_, [](const std::weak_ptr<State>& entry) { return entry.expired(); });
      next_sweep_ = 2 * states_.size() + 64;
    }
    states_.push_back(state);
  }

  void finish() {
    std::unique_lock lock(mutex_);
    const std::vector<std::weak_ptr<State>> taken = states_;
    lock.unlock();
    // Newest first, since materializing a tensor frees the ones that were fused into it, which are then skipped.
    for (auto entry = taken.rbegin(); entry != taken.rend(); ++entry) {
      if (const std::shared_ptr<State> state = entry->lock()) state->make();
    }
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<State>> states_;
  std::size_t next_sweep_ = 0;
};

/// Whether this thread has looked at a tensor with outside users since it last deferred one.
thread_local bool has_met_shared_memory = false;

State& state_of(const Handle& x) {
  if (x.state == nullptr) fail_on_empty_handle();
  auto& state = static_cast<State&>(*x.state);
  if (!state.is_pending.load(std::memory_order_acquire) && state.storage->outside_users > 0)
    has_met_shared_memory = true;
  return state;
}

}  // namespace

void fail_on_empty_handle() { fail("a tensor is used after it was moved from"); }

Handle wrap(Array x) { return {std::make_shared<State>(std::move(x))}; }

Handle defer(const TensorMeta& meta, std::shared_ptr<const Recipe> recipe) {
  auto state = std::make_shared<State>(meta, std::move(recipe));
  if (state->recipe->is_only_an_encoding()) return {std::move(state)};
  if (has_met_shared_memory) {
    state->make();
    has_met_shared_memory = false;
  } else {
    Backlog::instance().add(state);
  }
  return {std::move(state)};
}

Array take(Handle x) {
  State& state = state_of(x);
  if (state.stays_encoded) return state.recipe->make(state.meta);
  if (state.is_pending.load(std::memory_order_acquire)) state.make();
  Array array{state.meta, state.strides, state.data, state.storage};
  x.state.reset();  // release it now: a by-value argument may outlive the call
  return array;
}

const Recipe* lasting_recipe_of(const Handle& x) {
  const State& state = state_of(x);
  return state.stays_encoded ? state.recipe.get() : nullptr;
}

std::shared_ptr<const Recipe> recipe_of(const Handle& x) {
  State& state = state_of(x);
  if (!state.is_pending.load(std::memory_order_acquire)) return nullptr;
  const std::scoped_lock lock(state.mutex);
  return state.recipe;
}

}  // namespace kiln::detail::cpu

void kiln::Cpu::sync(Device) {
  detail::cpu::Backlog::instance().finish();
  detail::cpu::has_met_shared_memory = false;
}
