// Sequences of tensors, and optional values, within a model. An optional is its value, or an empty array.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

/// The position that input `input` gives, or else `otherwise`. It may be up to `beyond` past the last item.
std::ptrdiff_t position_in_sequence(const Call& node, std::size_t input, std::int64_t otherwise, std::int64_t beyond) {
  const std::int64_t size = std::ssize(items_of(node[0]));
  const std::int64_t given = node.has(input) ? int_of(node[input]) : otherwise;
  require(given >= -size && given < size + beyond, "a sequence of {} has no position {}", size, given);
  return given < 0 ? given + size : given;
}

Array with_item(Call& node) {
  Arrays items = items_of(node[0]);
  items.insert(items.begin() + position_in_sequence(node, 2, std::ssize(items), 1), node[1]);
  return sequence(std::move(items));
}

Array without_item(Call& node) {
  Arrays items = items_of(node[0]);
  items.erase(items.begin() + position_in_sequence(node, 1, -1, 0));
  return sequence(std::move(items));
}

Array split_to_items(Call& node) {
  const std::int64_t dim = node.integer("axis");
  Ints lengths;
  if (node.has(1) && node[1].rank() > 0) {
    lengths = ints_of(node[1]);
  } else {
    const std::int64_t each = node.has(1) ? int_of(node[1]) : 1;
    require(each > 0, "its split is {}", each);
    for (std::int64_t left = node[0].size(dim); left > 0; left -= each) lengths.push_back(std::min(left, each));
  }
  Arrays items = split_into(node[0], dim, lengths);
  for (Array& item : items)
    item =
        ElementType::of(node[0]).holding(!node.has(1) && node.integer("keepdims") == 0 ? select(item, dim, 0) : item);
  return sequence(std::move(items));
}

Arrays mapped_items(Call& node) {
  const Block& body = node.subgraph("body");
  std::vector<Arrays> results(body.outputs.size());
  const std::size_t count = items_of(node[0]).size();
  for (std::size_t i = 0; i < count; ++i) {
    Arrays inputs;
    for (std::size_t input = 0; input < node.size(); ++input) {
      const std::optional<Arrays>& items = node[input].state->items;
      require(!items || items->size() == count, "its sequences differ in length");
      inputs.push_back(items ? (*items)[i] : node[input]);
    }
    for (auto result = results.begin(); Array& output : node.run(body, std::move(inputs)))
      (result++)->push_back(std::move(output));
  }
  Arrays sequences;
  for (Arrays& items : results) sequences.push_back(sequence(std::move(items)));
  return sequences;
}

Array joined_items(Call& node) {
  const Arrays& items = items_of(node[0]);
  require(!items.empty(), "the sequence is empty");
  return ElementType::of(items[0]).holding(node.integer("new_axis") != 0 ? Array::stack(items, node.integer("axis"))
                                                                         : Array::concat(items, node.integer("axis")));
}

}  // namespace

void add_sequences(KernelTable& table) {
  table["SequenceEmpty"] = table["SequenceConstruct"] = one([](Call& node) { return sequence(node.inputs()); });
  table["SequenceLength"] = one([](Call& node) { return list({std::ssize(items_of(node[0]))}).reshape({}); });
  table["SequenceAt"] = one([](Call& node) { return items_of(node[0])[position_in_sequence(node, 1, 0, 0)]; });
  table["SequenceInsert"] = one(with_item);
  table["SequenceErase"] = one(without_item);
  table["SplitToSequence"] = one(split_to_items);
  table["ConcatFromSequence"] = one(joined_items);
  table["SequenceMap"] = mapped_items;
  table["Optional"] = one([](Call& node) { return node.has(0) ? node[0] : Array(); });
  table["OptionalHasElement"] = one([](Call& node) { return Array::full({{}, DType::boolean}, node.has(0)); });
  table["OptionalGetElement"] = one([](Call& node) { return node[0]; });
}

}  // namespace kiln::detail::onnx
