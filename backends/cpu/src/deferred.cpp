#include "deferred.hpp"

namespace kiln::detail::cpu {
namespace {

struct State : Header {
  explicit State(Array made)
      : Header{made.meta}, strides(made.strides), data(made.data), storage(std::move(made.storage)) {}
  State(const TensorMeta& described, std::shared_ptr<const Recipe> how)
      : Header{described}, is_pending(true), recipe(std::move(how)) {}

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
  std::mutex mutex;
  std::shared_ptr<const Recipe> recipe;
};

State& state_of(const Handle& x) {
  if (x.state == nullptr) fail_on_empty_handle();
  return static_cast<State&>(*x.state);
}

}  // namespace

void fail_on_empty_handle() { fail("a tensor is used after it was moved from"); }

Handle wrap(Array x) { return {std::make_shared<State>(std::move(x))}; }

Handle defer(const TensorMeta& meta, std::shared_ptr<const Recipe> recipe) {
  return {std::make_shared<State>(meta, std::move(recipe))};
}

Array take(Handle x) {
  State& state = state_of(x);
  if (state.is_pending.load(std::memory_order_acquire)) state.make();
  Array array{state.meta, state.strides, state.data, state.storage};
  x.state.reset();  // the caller destroys a parameter only later
  return array;
}

std::shared_ptr<const Recipe> recipe_of(const Handle& x) {
  State& state = state_of(x);
  if (!state.is_pending.load(std::memory_order_acquire)) return nullptr;
  const std::scoped_lock lock(state.mutex);
  return state.recipe;
}

}  // namespace kiln::detail::cpu
