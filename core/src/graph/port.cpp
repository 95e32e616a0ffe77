#include "kiln/graph/port.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln::graph {

bool Port::has_one_score() const {
  const Dims sizes = shape.value_or(Dims());
  return !sizes.empty() && std::all_of(sizes.begin() + 1, sizes.end(), [](std::int64_t size) { return size == 1; });
}

std::string to_string(const Port& port) {
  if (!port.shape) return port.name + ": " + port.type;
  std::vector<std::string> sizes;
  for (const std::int64_t size : *port.shape) {
    const std::string name = sizes.size() < port.size_names.size() ? port.size_names[sizes.size()] : "";
    sizes.push_back(size >= 0 ? std::to_string(size) : name.empty() ? "?" : name);
  }
  return fmt::format("{}: {} [{}]", port.name, port.type, fmt::join(sizes, ", "));
}

}  // namespace kiln::graph
