#include "graph.hpp"

namespace kiln::detail::pt2 {

void Argument::for_each(const std::function<void(Argument&)>& visit) {
  auto* items = std::get_if<Arguments>(&value);
  if (items == nullptr) return visit(*this);
  for (Argument& item : *items) item.for_each(visit);
}

const Argument& Node::argument(std::string_view wanted) const {
  static const Argument none;
  const auto found = std::ranges::find(arguments, wanted, &std::pair<std::string, Argument>::first);
  return found != arguments.end() ? found->second : none;
}

bool Node::is(std::initializer_list<std::string_view> names) const {
  return space == "aten" && std::ranges::count(names, name) > 0;
}

bool Node::is_conv() const {
  return is({"conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "convolution"});
}

bool Node::is_dropout() const { return is({"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"}); }

Slot Graph::add_value(Recorded value) {
  // Writes into views add values, so a small file could unfold into a huge program.
  constexpr std::size_t most_bytes = 256 << 20;
  *bytes += sizeof(value) + value.name.size() + value.device.size() + value.offset.formula.size();
  for (const Size& size : value.sizes) *bytes += sizeof(size) + size.formula.size();
  for (const Size& stride : value.strides) *bytes += sizeof(stride) + stride.formula.size();
  require(*bytes <= most_bytes, "the descriptions of its values take more than the limit of {} bytes", most_bytes);
  values.push_back(std::move(value));
  return values.size() - 1;
}

const Node* Graph::producer(Slot slot) const {
  const auto makes_it = [&](const Node& node) { return std::ranges::count(node.outputs, slot) > 0; };
  const auto found = std::ranges::find_if(nodes, makes_it);
  return slot != no_slot && found != nodes.end() ? &*found : nullptr;
}

std::vector<std::size_t> Graph::reader_counts() const {
  std::vector<std::size_t> counts(values.size());
  const auto count = [&](Argument argument) { argument.for_each([&](Argument& item) { ++counts[item.slot()]; }); };
  for (const Node& node : nodes) {
    if (node.is({"sym_size", "_assert_tensor_metadata"})) continue;
    for (const auto& [name, argument] : node.arguments) count(argument);
  }
  count({outputs});
  return counts;
}

}  // namespace kiln::detail::pt2
