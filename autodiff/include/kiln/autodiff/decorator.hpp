#pragma once

#include "kiln/autodiff/rule.hpp"
#include "kiln/ops/all.hpp"
#include "kiln/ops/aten_call.hpp"
#include "kiln/ops/compiled.hpp"
#include "kiln/tensor/gradients.hpp"

namespace kiln {

namespace detail::autodiff {

/// `Autodiff<B>::run` as a function that only instantiate.hpp defines, so a program that calls it compiles no rule.
template <class Decorator, class O, class Metas = OperandMetas<O>>
struct Compiled;

template <class Decorator, class O, class... Meta>
struct Compiled<Decorator, O, TypeList<Meta...>> {
  static Result<Decorator, O> run(const O& op, Operand<Decorator, Meta>... operands);
};

/// The same for a backward pass.
template <class Decorator>
struct CompiledBackward {
  static Gradients<Decorator> run(Node& root, Primitive<typename Decorator::Inner> seed, bool keep_graph,
                                  const typename LeafWatcher<Decorator>::Callback* on_leaf);
};

}  // namespace detail::autodiff

/// Adds gradients to any backend, itself included. It has one `run`, which follows the op's declared `gradient`.
template <Backend B>
struct Autodiff {
  /// The backend that does the arithmetic.
  using Inner = B;
  static constexpr std::string_view name = "autodiff";

  /// A tensor of the inner backend, and its node in the autograd graph.
  struct Primitive {
    kiln::Primitive<B> inner;  ///< The values.
    /// Null unless the value depends on a tracked leaf.
    std::shared_ptr<detail::autodiff::Node> node;
  };

  /// The shape, dtype and device of `x`.
  static decltype(auto) meta(const Primitive& x) { return B::meta(x.inner); }
  /// The values of `x` on the host.
  static TensorData read(const Primitive& x) { return B::read(x.inner); }
  /// Waits for the inner backend's work on `device`.
  static void sync(Device device) { B::sync(device); }
  /// Checks `indices` as the inner backend does.
  static Primitive check_indices(const IndexRange& range, Primitive indices) {
    return from_inner(kiln::check_indices<B>(range, std::move(indices.inner)));
  }

  /// Wraps `x` as a constant, which gets no gradient.
  static Primitive from_inner(kiln::Primitive<B> x) { return {std::move(x), nullptr}; }
  /// The values of `x`, without their history.
  static kiln::Primitive<B> inner(Primitive x) { return std::move(x.inner); }
  /// Whether gradients flow through `x`, like PyTorch's `requires_grad`.
  static bool is_tracked(const Primitive& x) { return x.node != nullptr; }
  /// The key of `x` in `Gradients`, or 0 if it is not from `require_grad`.
  static std::uint64_t leaf_id(const Primitive& x) { return x.node && x.node->keeps_gradient() ? x.node->id() : 0; }

  /// `x` with a gradient that `backward` returns. It keeps any history that it has.
  static Primitive require_grad(Primitive x) {
    using detail::autodiff::Node;
    if (!is_tracked(x))
      x.node = Node::make_leaf();
    else if (!x.node->keeps_gradient())
      x.node = Node::make_retained(std::move(x.node));
    return x;
  }

  /// The gradients of the leaves, given `seed`, the gradient of `root`. `keep_graph` is PyTorch's `retain_graph`.
  static Gradients<Autodiff> backward(const Primitive& root, kiln::Primitive<B> seed, bool keep_graph) {
    detail::require(is_tracked(root), "backward: the tensor depends on no parameter and no result of require_grad()");
    const auto* on_leaf = detail::LeafWatcher<Autodiff>::take();
    if constexpr (detail::has_compiled_autodiff<B>)
      return detail::autodiff::CompiledBackward<Autodiff>::run(*root.node, std::move(seed), keep_graph, on_leaf);
    else
      return Gradients<Autodiff>(detail::autodiff::Pass<B>::run(*root.node, std::move(seed), keep_graph, 0, on_leaf));
  }

  /// Runs `op` on the inner backend, and records it for the backward pass if an operand is tracked.
  template <Op O, class... Operands>
  static Result<Autodiff, O> run(const O& op, Operands... operands) {
    if constexpr (detail::has_compiled_autodiff<B> && detail::position_in<O>(op::All{}) < detail::length_of(op::All{}))
      return detail::autodiff::Compiled<Autodiff, O>::run(op, std::move(operands)...);
    else
      return run_and_record(op, std::move(operands)...);
  }

  /// \cond
  static bool has_aten(std::string_view operator_name)
    requires detail::CallsAten<B>
  {
    return B::has_aten(operator_name);
  }

  // The backward pass is a call of the same kind, so an inner `Autodiff` records it in turn.
  static std::vector<Primitive> call_aten(const detail::AtenCall& call, std::vector<Primitive> tensors)
    requires detail::CallsAten<B>
  {
    const bool needs_gradients = any_tracked(tensors);
    Edges edges;
    take_edges(tensors, edges);
    const auto operands = detail::map_operand(inner, std::move(tensors));
    std::vector<Primitive> results = detail::map_operand(from_inner, B::call_aten(call, operands));
    for (std::size_t i = 0; needs_gradients && i < results.size(); ++i) {
      if (!is_float(meta(results[i]).dtype)) continue;
      detail::AtenCall derivative = call;
      derivative.derivatives.push_back(i);
      Backward<B> backward = [derivative, operands](Value<B> grad, Sink<B> sink) {
        auto given = operands;
        given.push_back(std::move(grad));
        auto gradients = B::call_aten(derivative, std::move(given));
        for (std::size_t operand = 0; operand < gradients.size(); ++operand)
          sink.give(operand, std::move(gradients[operand]));
      };
      results[i].node = std::move(backward).into_node(edges);
    }
    return results;
  }
  /// \endcond

 private:
  template <class, class, class>
  friend struct detail::autodiff::Compiled;
  using Edges = detail::autodiff::Edges;

  template <class O, class... Operands>
  static Result<Autodiff, O> run_and_record(const O& op, Operands... operands) {
    if constexpr (O::gradient == Gradient::rule) {
      if ((any_tracked(operands) || ...)) return record(op, std::move(operands)...);
    } else if constexpr (O::gradient == Gradient::decompose) {
      if ((any_tracked(operands) || ...)) return op.template decompose<Autodiff>(std::move(operands)...);
    }
    return detail::map_operand(from_inner, apply<B>(op, detail::map_operand(inner, std::move(operands))...));
  }

  template <class O, class... Operands>
  static Result<Autodiff, O> record(const O& op, Operands... operands) {
    Edges edges;
    edges.reserve(sizeof...(Operands));
    (take_edges(operands, edges), ...);
    auto recorded = rule<B>(op, Needs(edges), detail::map_operand(inner, std::move(operands))...);
    Result<Autodiff, O> result = detail::map_operand(from_inner, std::move(recorded.result));
    Primitive& first = first_of(result);
    if (is_float(meta(first).dtype)) first.node = std::move(recorded.backward).into_node(std::move(edges));
    return result;
  }

  static bool any_tracked(const Primitive& x) { return is_tracked(x); }
  static bool any_tracked(const std::optional<Primitive>& x) { return x && is_tracked(*x); }
  static bool any_tracked(const std::vector<Primitive>& all) {
    for (const Primitive& x : all) {
      if (is_tracked(x)) return true;
    }
    return false;
  }

  static void take_edges(Primitive& x, Edges& edges) { edges.push_back(std::move(x.node)); }
  static void take_edges(std::optional<Primitive>& x, Edges& edges) {
    edges.push_back(x ? std::move(x->node) : nullptr);
  }
  static void take_edges(std::vector<Primitive>& all, Edges& edges) {
    for (Primitive& x : all) take_edges(x, edges);
  }

  static Primitive& first_of(Primitive& result) { return result; }
  template <std::size_t N>
  static Primitive& first_of(std::array<Primitive, N>& results) {
    return results[0];
  }
};

template <class B>
inline constexpr bool detail::is_compiled_decorator<Autodiff<B>> = detail::has_compiled_autodiff<B>;

}  // namespace kiln
