#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "kiln/ops/watch.hpp"

/// The graph and the order of the backward pass. Nothing here depends on the backend.
namespace kiln::detail::autodiff {

/// The saved values and the backward code of one op.
struct Closure {
  Closure() = default;
  Closure(const Closure&) = delete;
  Closure& operator=(const Closure&) = delete;
  virtual ~Closure() = default;

  std::unique_ptr<const OpSite> site = Watcher::backward_site();
};

class Node;
/// Where each operand came from; null for one that needs no gradient.
using Edges = std::vector<std::shared_ptr<Node>>;

class Node {
 public:
  static std::shared_ptr<Node> make_leaf();
  /// A node whose gradient a pass returns, as it does a leaf's, and also hands on to `source`.
  static std::shared_ptr<Node> make_retained(std::shared_ptr<Node> source);
  static std::shared_ptr<Node> make(Edges inputs, Closure* owned_closure);

  /// Every node made from now on has a greater id than this.
  static std::uint64_t watermark();

  Node(Edges inputs, std::unique_ptr<Closure> closure);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  /// Greater than the ids of all its inputs, so descending ids are a valid order for the backward pass.
  std::uint64_t id() const { return id_; }
  bool is_leaf() const { return keeps_gradient_ && inputs_.empty(); }
  /// Whether it is a leaf or retained.
  bool keeps_gradient() const { return keeps_gradient_; }
  const Edges& inputs() const { return inputs_; }

  /// One pass's use of the closure. Unless the graph is kept, the closure is freed when its last user is done.
  class Use {
   public:
    Use(Node& node, bool keep_graph);
    ~Use();
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

    const Closure& closure() const { return *node_.closure_; }

   private:
    Node& node_;
  };

 private:
  static constexpr std::uint32_t spent = 1U << 31U;

  std::uint64_t id_;
  Edges inputs_;
  std::unique_ptr<Closure> closure_;
  std::atomic<std::uint32_t> users_ = 0;
  bool keeps_gradient_;
};

/// The nodes that have received a gradient but have not run yet. Each has a slot, where the pass sums that gradient.
class ReadyQueue {
 public:
  struct Entry {
    Node* node;
    std::size_t slot;
  };

  ReadyQueue();
  ~ReadyQueue();
  ReadyQueue(const ReadyQueue&) = delete;
  ReadyQueue& operator=(const ReadyQueue&) = delete;

  /// The node's slot, which is a free one if it had none.
  std::size_t admit(Node& node);
  bool empty() const { return waiting_.empty(); }
  /// Null if the node with `id` has no gradient yet.
  const Entry* find(std::uint64_t id) const;
  /// The newest node, whose gradient is therefore complete. Its slot is free for the next `admit`.
  Entry take();

 private:
  std::map<std::uint64_t, Entry> waiting_;
  std::vector<std::size_t> free_slots_;
};

/// A leaf, and the last of the nodes that give it a gradient.
struct LastUse {
  std::uint64_t node;
  std::uint64_t leaf;
};

/// Those of the leaves that `root` reaches, with the first to be complete at the end.
std::vector<LastUse> last_uses(const Node& root);

/// The nodes with ids up to `watermark` that `root` reaches through newer ones alone, oldest first.
Edges older_inputs(const std::shared_ptr<Node>& root, std::uint64_t watermark);

}  // namespace kiln::detail::autodiff
