#pragma once

#include "kiln/autodiff/decorator.hpp"

namespace kiln {

/// Activation checkpointing, like `torch.utils.checkpoint`: returns the tensor `function(inputs...)` without saving its
/// intermediate values, and runs it again in the backward pass. The second run gets the same random draws and does not
/// update running statistics. The function may use parameters that it captures. Whatever it refers to must stay alive
/// and unchanged until the backward pass.
template <class Function, AnyTensor... Inputs>
auto checkpoint(Function function, Inputs... inputs) {
  using Output = std::remove_cvref_t<std::invoke_result_t<const Function&, const Inputs&...>>;
  using B = typename Output::Backend;
  using detail::DrawTape;
  using namespace detail::autodiff;
  if constexpr (!AutodiffBackend<B>) {
    return Output(std::as_const(function)(inputs...));
  } else {
    using Inner = typename B::Inner;
    const std::uint64_t start = Node::watermark();
    const DrawTape first_run(DrawTape::Role::record);
    Output output = std::as_const(function)(inputs...);
    std::shared_ptr<Node>& node = output.primitive().node;
    if (node == nullptr || node->id() <= start) return output;

    Edges sources = older_inputs(node, start);
    Backward<Inner> recompute = [function = std::move(function), sources, draws = first_run.draws(), inputs...](
                                    Value<Inner> grad, Sink<Inner> sink) {
      const std::uint64_t restart = Node::watermark();
      const std::shared_ptr<Node> root = [&] {
        const DrawTape second_run(DrawTape::Role::replay, draws);
        return function(inputs...).primitive().node;
      }();
      detail::require(
          root != nullptr && older_inputs(root, restart) == sources,
          "checkpoint: the function now uses other tensors than in its first run; was there an optimizer step?");
      auto found = Pass<Inner>::run(*root, std::move(grad), false, restart);
      for (std::size_t i = 0; i < sources.size(); ++i) {
        if (auto gradient = found.extract(sources[i]->id())) sink.give(i, std::move(gradient.mapped()));
      }
    };
    node = std::move(recompute).into_node(std::move(sources));
    return output;
  }
}

}  // namespace kiln
