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

Slot Graph::add_value(Recorded value) {
  // Writes into views add values, so a small file could unfold into a huge program.
  constexpr std::size_t most_values = 1'000'000;
  require(values.size() <= most_values, "it has more than the limit of {} values", most_values);
  values.push_back(std::move(value));
  return values.size() - 1;
}

const Node* Graph::producer(Slot slot) const {
  const auto makes_it = [&](const Node& node) { return std::ranges::count(node.outputs, slot) > 0; };
  const auto found = std::ranges::find_if(nodes, makes_it);
  return slot != no_slot && found != nodes.end() ? &*found : nullptr;
}

}  // namespace kiln::detail::pt2
