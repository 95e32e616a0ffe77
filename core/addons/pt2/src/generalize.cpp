#include "graph.hpp"

namespace kiln::detail::pt2 {
namespace {

/// The rest of the graph was traced for one rank, so a squeeze keeps an open axis even where its size is 1.
void keep_open_axes(Node& squeeze, const std::vector<Size>& sizes) {
  const auto rank = std::ssize(sizes);
  Argument given = squeeze.argument("dim");
  Arguments dims;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    bool is_named = given.is_none();
    given.for_each([&](Argument& item) {
      const auto* dim = item.as<Scalar>();
      if (dim != nullptr && (*dim == Scalar(axis) || *dim == Scalar(axis - rank))) is_named = true;
    });
    if (is_named && sizes[axis].formula.empty()) dims.push_back({Scalar(axis)});
  }
  squeeze.arguments = {squeeze.arguments[0], {"dim", {dims}}};
}

/// `bernoulli(p) / p` is the mask of dropout, as the core operators and stochastic depth spell it.
bool is_dropout_mask(const Node& draw, const Node& quotient) {
  const auto* p = draw.argument("p").as<Scalar>();
  const auto* divisor = quotient.argument("other").as<Scalar>();
  return quotient.is({"div"}) && quotient.arguments.size() == 2 && p != nullptr && divisor != nullptr && *p == *divisor;
}

}  // namespace

void generalize(Graph& graph) {
  const std::vector<std::size_t> readers = graph.reader_counts();
  std::map<Slot, const Node*> draws;
  for (Node& node : graph.nodes) {
    const Slot operand = node.first();
    if (operand == no_slot || node.outputs.size() != 1) continue;
    if (node.is({"squeeze", "squeeze_copy"})) {
      keep_open_axes(node, graph.values[operand].sizes);
    } else if (node.is({"bernoulli"})) {
      draws[node.outputs[0]] = &node;
    } else if (draws.contains(operand) && readers[operand] == 1 && is_dropout_mask(*draws.at(operand), node)) {
      node = {
          .space = "kiln", .name = "dropout_mask", .arguments = draws.at(operand)->arguments, .outputs = node.outputs};
    }
  }
}

}  // namespace kiln::detail::pt2
