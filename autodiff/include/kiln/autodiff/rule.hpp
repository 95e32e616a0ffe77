#pragma once

#include <functional>

#include "kiln/autodiff/gradient_sum.hpp"
#include "kiln/autodiff/node.hpp"
#include "kiln/ops/value.hpp"

/// What a gradient rule is made of. The rule of an op `O` is a function template, found by argument-dependent lookup:
///
///     template <class B> Recorded<B> rule(const O& op, Needs needs, Value<B> operands...);
///
/// It runs on the inner backend `B`. It saves the least that it needs, runs the op on moved operands so that their
/// buffers can be reused, and returns the result with a function that hands gradients to a `Sink`.
namespace kiln {

/// Which operands, counted from 0, need a gradient, like PyTorch's `ctx.needs_input_grad`.
class Needs {
 public:
  /// Called by `Autodiff`, which passes the result to a rule.
  explicit Needs(const detail::autodiff::Edges& edges) : edges_(&edges) {}

  /// Whether `operand` needs a gradient.
  bool operator[](std::size_t operand) const { return (*edges_)[operand] != nullptr; }

  /// `value` if the gradient of `operand` is needed, else an empty handle.
  template <class B>
  Value<B> keep_for(std::size_t operand, const Value<B>& value) const {
    return (*this)[operand] ? value : Value<B>();
  }

 private:
  const detail::autodiff::Edges* edges_;
};

namespace detail::autodiff {
template <class B>
class Pass;
}

/// Receives the gradients of an op's operands in the backward pass. A rule may skip an operand that has none.
template <class B>
class Sink {
 public:
  /// Called by the backward pass.
  Sink(detail::autodiff::Pass<B>& pass, const detail::autodiff::Edges& edges) : pass_(&pass), edges_(&edges) {}

  /// Whether `operand` needs a gradient.
  bool wants(std::size_t operand) const { return (*edges_)[operand] != nullptr; }

  /// Adds `gradient`, which has the operand's shape, to that of `operand`. Does nothing if it needs none.
  void give(std::size_t operand, Value<B> gradient) const {
    if (wants(operand)) sum_for(operand, gradient).add(std::move(gradient));
  }

  /// Gives a gradient for only a part of `operand`. `add(sum, part)` returns `sum` with `part`
  /// added at its place; `sum` is empty if there has been no gradient yet. This costs the size of the part, where
  /// `give` would cost that of the operand each time.
  template <class Add>
  void give_part(std::size_t operand, Value<B> part, const Add& add) const {
    if (wants(operand)) sum_for(operand, part).add_part(std::move(part), add);
  }

  /// Gives the gradient of a `slice` of `operand`, whose shape, dtype and device are `whole`.
  void give_slice(std::size_t operand, const op::Slice& slice, const TensorMeta& whole, Value<B> part) const {
    if (wants(operand)) sum_for(operand, part).add_slice(slice, whole, std::move(part));
  }

 private:
  detail::autodiff::GradientSum<B>& sum_for(std::size_t operand, const Value<B>& gradient) const {
    return pass_->sum_for(*(*edges_)[operand], gradient);
  }

  detail::autodiff::Pass<B>* pass_;
  const detail::autodiff::Edges* edges_;
};

namespace detail::autodiff {

template <class B>
struct BackwardClosure : Closure {
  virtual void run(Value<B> grad, Sink<B> sink) const = 0;
};

template <class B, class Function>
struct BackwardFunction final : BackwardClosure<B> {
  explicit BackwardFunction(Function given) : function(std::move(given)) {}
  void run(Value<B> grad, Sink<B> sink) const override { function(std::move(grad), sink); }

  Function function;
};

/// One backward pass. All its state is here, so several threads can go through one graph.
template <class B>
class Pass {
 public:
  /// The gradients, by node id, of the leaves and of the nodes with ids up to `watermark`, where the pass stops.
  /// `on_leaf` is a `LeafWatcher`'s callback.
  static std::map<std::uint64_t, Value<B>> run(
      Node& root, Value<B> seed, bool keep_graph, std::uint64_t watermark = 0,
      const std::function<void(std::uint64_t, const Value<B>&)>* on_leaf = nullptr) {
    Pass pass;
    std::vector<LastUse> unreported = on_leaf != nullptr ? last_uses(root) : std::vector<LastUse>();
    pass.sum_of(root).add(std::move(seed));
    std::map<std::uint64_t, Value<B>> found;
    while (!pass.ready_.empty()) {
      const auto [node, slot] = pass.ready_.take();
      Value<B> grad = pass.slots_[slot].take();
      if (node->is_leaf() || node->id() <= watermark) {
        found.emplace_hint(found.begin(), node->id(), std::move(grad));
      } else if (node->keeps_gradient()) {
        found.emplace_hint(found.begin(), node->id(), grad);
        pass.sum_of(*node->inputs()[0]).add(std::move(grad));
      } else {
        const Node::Use use(*node, keep_graph);
        pass.run_backward_of(*node, use.closure(), std::move(grad));
        for (; on_leaf != nullptr && !unreported.empty() && unreported.back().node >= node->id();
             unreported.pop_back()) {
          if (const auto* leaf = pass.ready_.find(unreported.back().leaf))
            (*on_leaf)(leaf->node->id(), pass.slots_[leaf->slot].total());
        }
      }
    }
    return found;
  }

  /// The sum that `gradient` is about to join. A watcher is shown it.
  GradientSum<B>& sum_for(Node& node, const Value<B>& gradient) {
    if (watched_) watched_->template show_result<B>(gradient);
    return sum_of(node);
  }

 private:
  GradientSum<B>& sum_of(Node& node) {
    const std::size_t slot = ready_.admit(node);
    if (slot == slots_.size()) slots_.emplace_back();
    return slots_[slot];
  }

  void run_backward_of(const Node& node, const Closure& closure, Value<B> grad) {
    if (closure.site) watched_.emplace(closure.site.get()).template show_operand<B>(grad);
    static_cast<const BackwardClosure<B>&>(closure).run(std::move(grad), {*this, node.inputs()});
    watched_.reset();
  }

  std::optional<WatchedOp> watched_;
  ReadyQueue ready_;
  std::vector<GradientSum<B>> slots_;
};

}  // namespace detail::autodiff

/// A rule's backward function: any callable `void(Value<B> grad, Sink<B> sink) const`.
template <class B>
class Backward {
 public:
  /// Takes ownership of `function` and of the values that it captured.
  template <class Function>
    requires(!std::same_as<Function, Backward>)
  Backward(Function function) : closure_(new detail::autodiff::BackwardFunction<B, Function>(std::move(function))) {}

  /// Moves the function into a new graph node. `Autodiff` calls this; a rule does not.
  std::shared_ptr<detail::autodiff::Node> into_node(detail::autodiff::Edges inputs) && {
    return detail::autodiff::Node::make(std::move(inputs), closure_.release());
  }

 private:
  std::unique_ptr<detail::autodiff::Closure> closure_;
};

/// What a rule returns. Of several results, only the first has a gradient.
template <class B, std::size_t Results = 1>
struct Recorded {
  std::conditional_t<Results == 1, Primitive<B>, std::array<Primitive<B>, Results>> result;  ///< The op's results.
  /// Computes the operands' gradients from that of the first result.
  Backward<B> backward;
};

}  // namespace kiln
