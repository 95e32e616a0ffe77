#include "kiln/base/named_enum.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln::detail {

std::size_t position_of_name(std::string_view name, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw Error(fmt::format("'{:.80}' is not one of {}", name, fmt::join(names, ", ")));
  return static_cast<std::size_t>(found - names.begin());
}

}  // namespace kiln::detail
