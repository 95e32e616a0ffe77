#include "deferred.hpp"

#include <vector>

#include "of_this_thread.hpp"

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

  static Backlog& of_ended_threads() {
    static auto* const backlog = new Backlog;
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
    make_all(taken);
  }

  void finish_and_forget() {
    std::unique_lock lock(mutex_);
    const std::vector<std::weak_ptr<State>> taken = std::exchange(states_, {});
    lock.unlock();
    make_all(taken);
  }

 private:
  static void make_all(const std::vector<std::weak_ptr<State>>& taken) {
    // Newest first, since materializing a tensor frees the ones that were fused into it, which are then skipped.
    for (auto entry = taken.rbegin(); entry != taken.rend(); ++entry) {
      if (const std::shared_ptr<State> state = entry->lock()) state->make();
    }
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<State>> states_;
  std::size_t next_sweep_ = 0;
};

/// Whether this thread has looked at a tensor with outside users since it last deferred one.
thread_local bool has_met_shared_memory = false;

/// A result that nobody reads would keep its operands alive for good, which may be far larger. So each thread has at
/// most one such result waiting, which is enough for the ops after it to be fused into it.
class WaitingResult {
 public:
  WaitingResult() = default;
  WaitingResult(const WaitingResult&) = delete;
  WaitingResult& operator=(const WaitingResult&) = delete;
  /// A thread that is ending cannot compute, so the next one does it.
  ~WaitingResult() { Backlog::of_ended_threads().add(state_.lock()); }

  void replace_by(const std::shared_ptr<State>& state) {
    if (const std::shared_ptr<State> earlier = std::exchange(state_, state).lock()) earlier->make();
    Backlog::of_ended_threads().finish_and_forget();
  }

 private:
  std::weak_ptr<State> state_;
};

void limit_what_is_kept(const std::shared_ptr<State>& state) {
  constexpr Index harmless_ratio = 8;
  if (state->recipe->is_costly_to_keep() ||
      state->recipe->kept_bytes() > harmless_ratio * static_cast<Index>(state->meta.byte_count()))
    of_this_thread<WaitingResult>().replace_by(state);
}

State& state_of(const Handle& x) {
  if (x.state == nullptr) fail_on_empty_handle();
  auto& state = static_cast<State&>(*x.state);
  if (!state.is_pending.load(std::memory_order_acquire) && state.storage->outside_users > 0)
    has_met_shared_memory = true;
  return state;
}

}  // namespace

void fail_on_empty_handle() { fail("a tensor is used after it was moved from"); }

Handle wrap(Array x) { return wrap_view(x.storage->outside_users > 0 ? writable(std::move(x)) : std::move(x)); }

Handle wrap_view(Array x) { return {std::make_shared<State>(std::move(x))}; }

Handle defer(const TensorMeta& meta, std::shared_ptr<const Recipe> recipe) {
  auto state = std::make_shared<State>(meta, std::move(recipe));
  if (state->recipe->is_only_an_encoding()) return {std::move(state)};
  if (has_met_shared_memory) {
    state->make();
    has_met_shared_memory = false;
  } else {
    limit_what_is_kept(state);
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

Index stored_bytes(const Handle& x) {
  const State& state = state_of(x);
  return state.is_pending.load(std::memory_order_acquire) ? 0 : state.storage->bytes;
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
