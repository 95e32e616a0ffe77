#include "kiln/nn/walk.hpp"

namespace kiln::detail {

std::size_t FieldPath::enter(std::string_view part) {
  const std::size_t length = text_.size();
  if (length > 0 && !part.empty()) text_ += '.';
  text_ += part;
  return length;
}

std::size_t FieldPath::enter(std::size_t index) { return enter(std::to_string(index)); }

}  // namespace kiln::detail
