#include <algorithm>
#include <functional>

#include "kiln/base/tensor_data.hpp"

namespace kiln {
namespace {

constexpr std::int64_t most_shown_in_full = 1000;
constexpr std::int64_t shown_at_each_end = 3;

std::string element_text(const TensorData& element) {
  if (element.dtype() == DType::boolean) return element.item<bool>() ? "true" : "false";
  if (is_integer(element.dtype())) return std::to_string(element.item<std::int64_t>());
  return detail::text("{:.5g}", element.item<double>());
}

std::string nested_rows(const TensorData& data, std::size_t depth, bool shortened,
                        const std::function<std::string(const TensorData&)>& show) {
  const std::size_t rank = data.shape().rank();
  if (rank == 0) return show(data);
  const std::string gap = rank == 1 ? ", " : "," + std::string(rank - 1, '\n') + std::string(depth + 1, ' ');
  const std::int64_t count = data.shape()[0];
  std::string text = "[";
  for (std::int64_t i = 0; i < count; ++i) {
    if (i > 0) text += gap;
    if (shortened && i == shown_at_each_end && count > 2 * shown_at_each_end) {
      text += "..." + gap;
      i = count - shown_at_each_end;
    }
    text += nested_rows(data.row(i), depth + 1, shortened, show);
  }
  return text + "]";
}

}  // namespace

std::string to_string(const TensorData& data) {
  if (data.shape().numel() == 0) return "[]";
  const bool shortened = data.shape().numel() > most_shown_in_full;
  std::size_t width = 0;
  nested_rows(data, 0, shortened, [&](const TensorData& element) {
    if (data.shape().rank() > 1) width = std::max(width, element_text(element).size());
    return std::string();
  });
  return nested_rows(data, 0, shortened,
                     [&](const TensorData& element) { return detail::text("{:>{}}", element_text(element), width); });
}

}  // namespace kiln
