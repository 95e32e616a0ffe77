#include "kiln/autodiff/node.hpp"

#include <algorithm>

#include "kiln/base/error.hpp"

namespace kiln::detail::autodiff {
namespace {

std::atomic<std::uint64_t> newest_id = 0;

/// What a destroyed node still owned.
struct OwnedParts {
  Edges inputs;
  std::unique_ptr<Closure> closure;
};

/// The teardown that this thread is in the middle of.
struct Teardown {
  static constexpr int deepest_recursion = 16;
  static inline thread_local Teardown* active = nullptr;

  Teardown() { active = this; }
  ~Teardown() { active = nullptr; }
  Teardown(const Teardown&) = delete;
  Teardown& operator=(const Teardown&) = delete;

  void dispose(OwnedParts parts) {
    if (depth == deepest_recursion) {
      deferred.push_back(std::move(parts));
      return;
    }
    ++depth;
    parts = {};
    --depth;
  }

  int depth = 0;
  std::vector<OwnedParts> deferred;
};

}  // namespace

std::shared_ptr<Node> Node::make_leaf() { return make({}, nullptr); }

std::shared_ptr<Node> Node::make_retained(std::shared_ptr<Node> source) { return make({std::move(source)}, nullptr); }

std::shared_ptr<Node> Node::make(Edges inputs, Closure* owned_closure) {
  std::unique_ptr<Closure> closure(owned_closure);
  return std::make_shared<Node>(std::move(inputs), std::move(closure));
}

std::uint64_t Node::watermark() { return newest_id.load(std::memory_order_relaxed); }

Node::Node(Edges inputs, std::unique_ptr<Closure> closure)
    : id_(newest_id.fetch_add(1, std::memory_order_relaxed) + 1),
      inputs_(std::move(inputs)),
      closure_(std::move(closure)),
      keeps_gradient_(closure_ == nullptr) {}

// Destroying a long chain recursively would overflow the stack. So nodes beyond a certain depth hand their members to
// the outermost destructor, which frees them in a loop.
Node::~Node() {
  if (is_leaf()) return;
  if (Teardown::active != nullptr) {
    Teardown::active->dispose({std::move(inputs_), std::move(closure_)});
    return;
  }
  Teardown teardown;
  teardown.dispose({std::move(inputs_), std::move(closure_)});
  while (!teardown.deferred.empty()) {
    OwnedParts last = std::move(teardown.deferred.back());
    teardown.deferred.pop_back();
    teardown.dispose(std::move(last));
  }
}

Node::Use::Use(Node& node, bool keep_graph) : node_(node) {
  std::uint32_t users = node.users_.load();
  do {
    require((users & spent) == 0,
            "backward: an earlier pass freed this graph; pass {{.keep_graph = true}} to all passes but the last, "
            "or detach() a result to start a new graph from it");
  } while (!node.users_.compare_exchange_weak(users, (users + 1) | (keep_graph ? 0 : spent)));
}

Node::Use::~Use() {
  if (node_.users_.fetch_sub(1) == (spent | 1U)) node_.closure_.reset();
}

ReadyQueue::ReadyQueue() = default;
ReadyQueue::~ReadyQueue() = default;

std::size_t ReadyQueue::admit(Node& node) {
  const std::size_t spare = free_slots_.empty() ? waiting_.size() : free_slots_.back();
  const auto [position, is_new] = waiting_.try_emplace(node.id(), Entry{&node, spare});
  if (is_new && !free_slots_.empty()) free_slots_.pop_back();
  return position->second.slot;
}

ReadyQueue::Entry ReadyQueue::take() {
  const auto newest = std::prev(waiting_.end());
  const Entry entry = newest->second;
  waiting_.erase(newest);
  free_slots_.push_back(entry.slot);
  return entry;
}

const ReadyQueue::Entry* ReadyQueue::find(std::uint64_t id) const {
  const auto found = waiting_.find(id);
  return found != waiting_.end() ? &found->second : nullptr;
}

std::vector<LastUse> last_uses(const Node& root) {
  std::map<std::uint64_t, std::uint64_t> last_users;
  for (std::map<std::uint64_t, const Node*> reached{{root.id(), &root}}; !reached.empty();) {
    const Node* newest = reached.extract(std::prev(reached.end())).mapped();
    for (const std::shared_ptr<Node>& input : newest->inputs()) {
      if (input && input->is_leaf()) last_users[input->id()] = newest->id();
      if (input && !input->is_leaf()) reached.emplace(input->id(), input.get());
    }
  }
  std::vector<LastUse> uses;
  uses.reserve(last_users.size());
  for (const auto& [leaf, node] : last_users) uses.push_back({node, leaf});
  std::ranges::stable_sort(uses, {}, &LastUse::node);
  return uses;
}

Edges older_inputs(const std::shared_ptr<Node>& root, std::uint64_t watermark) {
  std::map<std::uint64_t, std::shared_ptr<Node>> reached{{root->id(), root}};
  while (!reached.empty() && reached.rbegin()->first > watermark) {
    const auto newest = reached.extract(std::prev(reached.end()));
    for (const std::shared_ptr<Node>& input : newest.mapped()->inputs()) {
      if (input) reached.emplace(input->id(), input);
    }
  }
  Edges older;
  for (auto& [id, node] : reached) older.push_back(std::move(node));
  return older;
}

}  // namespace kiln::detail::autodiff
