#pragma once

#include <functional>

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
    if (wants(operand)) pass_->add(*(*edges_)[operand], std::move(gradient));
  }

  /// Gives a gradient for only a part of `operand`. `add(sum, part)` returns `sum` with `part`
  /// added at its place; `sum` is empty if there has been no gradient yet. This costs the size of the part, where
  /// `give` would cost that of the operand each time.
  template <class Add>
  void give_part(std::size_t operand, Value<B> part, const Add& add) const {
    if (wants(operand)) pass_->add_part(*(*edges_)[operand], std::move(part), add);
  }

 private:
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
    pass.add(root, std::move(seed));
    std::map<std::uint64_t, Value<B>> found;
    while (!pass.ready_.empty()) {
      const auto [node, slot] = pass.ready_.take();
      Value<B> grad = pass.slots_[slot].take();
      if (node->is_leaf() || node->id() <= watermark) {
        found.emplace_hint(found.begin(), node->id(), std::move(grad));
      } else if (node->keeps_gradient()) {
        found.emplace_hint(found.begin(), node->id(), grad);
        pass.add(*node->inputs()[0], std::move(grad));
      } else {
        const Node::Use use(*node, keep_graph);
        pass.run_backward_of(*node, use.closure(), std::move(grad));
        for (; on_leaf != nullptr && !unreported.empty() && unreported.back().node >= node->id();
             unreported.pop_back()) {
          if (const auto* leaf = pass.ready_.find(unreported.back().leaf))
            (*on_leaf)(leaf->node->id(), Sum(pass.slots_[leaf->slot]).take());
        }
      }
    }
    return found;
  }

  void add(Node& node, Value<B> gradient) {
    add_part(node, std::move(gradient), [](std::optional<Value<B>> sum, Value<B> whole) {
      return sum ? std::move(*sum) + std::move(whole) : std::move(whole);
    });
  }

  template <class Add>
  void add_part(Node& node, Value<B> part, const Add& add) {
    if (watched_) watched_->template show_result<B>(part);
    const auto [slot, is_first] = ready_.admit(node);
    if (slot == slots_.size()) slots_.emplace_back();
    Sum& sum = slots_[slot];
    if (is_first) {
      sum = {add(std::nullopt, std::move(part))};
      return;
    }
    if (is_half_width(part.dtype())) {
      sum.narrow = part.dtype();
      sum.total = sum.total.widened();
      part = part.widened();
    }
    sum.total = add(std::move(sum.total), std::move(part));
  }

 private:
  /// The sum of a node's gradients so far. 16-bit ones are added in f32, since a weight used in a loop gets very many.
  struct Sum {
    Value<B> total;
    std::optional<DType> narrow = {};

    Value<B> take() {
      Value<B> taken = std::move(total);
      return narrow ? taken.cast(*narrow) : std::move(taken);
    }
  };

  void run_backward_of(const Node& node, const Closure& closure, Value<B> grad) {
    if (closure.site) watched_.emplace(closure.site.get()).template show_operand<B>(grad);
    static_cast<const BackwardClosure<B>&>(closure).run(std::move(grad), {*this, node.inputs()});
    watched_.reset();
  }

  std::optional<WatchedOp> watched_;
  ReadyQueue ready_;
  std::vector<Sum> slots_;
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
