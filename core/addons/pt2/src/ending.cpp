#include "ending.hpp"

namespace kiln::detail::pt2 {
namespace {

bool passes_scores_on(const Node& node) {
  return node.is({"view", "reshape", "_unsafe_view", "flatten", "squeeze", "unsqueeze", "alias", "clone", "contiguous",
                  "to", "_to_copy"});
}

bool is_layer(const Node& node) {
  return node.is({"linear", "addmm", "mm", "bmm", "matmul", "einsum"}) || node.is_conv();
}

bool is_softmax(const Node& node) { return node.is({"softmax", "_softmax", "log_softmax", "_log_softmax"}); }

/// Whether it maps scores to a bounded range or to a choice, so that a softmax on top would be a second one.
bool squashes(const Node& node) {
  return is_softmax(node) ||
         node.is({"sigmoid", "log_sigmoid", "hardsigmoid", "exp", "tanh", "argmax", "topk", "gt", "lt"});
}

/// The classes are along axis 1, or along the last.
bool is_over_classes(const Node& softmax, const Graph& graph) {
  const auto* dim = softmax.argument("dim").as<Scalar>();
  const auto rank = std::ssize(graph.values[softmax.first()].sizes);
  const auto is_axis = [&](std::int64_t axis) { return *dim == Scalar(axis) || *dim == Scalar(axis - rank); };
  return dim != nullptr && (is_axis(1) || is_axis(rank - 1));
}

/// `last`, and each value before it that is only reshaped into the next.
std::vector<Slot> reshaped_into(Slot last, const Graph& graph) {
  std::vector<Slot> chain{last};
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (passes_scores_on(*node) && node->outputs == std::vector{chain.back()}) chain.push_back(node->first());
  }
  return chain;
}

/// Whether that happens to `scores` after the last layer. A factor in a product is a gate, as in SiLU.
bool is_squashed(Slot scores, const Graph& graph) {
  std::set<Slot> after_layers{scores};
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](Slot slot) { return after_layers.contains(slot); })) continue;
    if (squashes(*node)) return true;
    if (is_layer(*node) || (node->is({"mul"}) && node->argument("other").slot() != no_slot)) continue;
    for (auto [name, argument] : node->arguments) {
      argument.for_each([&](Argument& item) {
        if (item.slot() != no_slot) after_layers.insert(item.slot());
      });
    }
  }
  return false;
}

}  // namespace

Tail::Tail(const Graph& graph) {
  const std::vector<Slot> chain = reshaped_into(graph.outputs[0].slot(), graph);
  const std::vector<std::size_t> readers = graph.reader_counts();
  // Dropping an activation that something else reads would change that too.
  const bool is_only_the_output = std::ranges::all_of(chain, [&](Slot slot) { return readers[slot] == 1; });
  scores = chain.back();
  const Node* node = graph.producer(scores);
  if (node != nullptr && is_only_the_output &&
      (node->is({"sigmoid"}) || (is_softmax(*node) && is_over_classes(*node, graph)))) {
    ending = is_softmax(*node) ? graph::Ending::softmax : graph::Ending::sigmoid;
    activation = scores;
    scores = reshaped_into(node->first(), graph).back();
  }
  if (is_squashed(scores, graph)) ending = graph::Ending::other;
}

}  // namespace kiln::detail::pt2
