#include "kiln/tensor/einsum.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr std::string_view ellipsis = "...";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// Labels the axes that "..." stands for with digits counted from the last axis, so that they align for broadcasting.
std::string ellipsis_labels(std::size_t count) {
  std::string labels;
  while (count-- > 0) labels += static_cast<char>('0' + count);
  return labels;
}

std::string expand_ellipsis(std::string_view term, std::size_t unnamed) {
  const std::size_t at = std::min(term.find(ellipsis), term.size());
  const std::string before(term.substr(0, at));
  const std::string after(term.substr(std::min(at + ellipsis.size(), term.size())));
  require(std::ranges::all_of(before + after, is_letter), "the term '{}' may hold only letters and one '...'", term);
  return before + (at < term.size() ? ellipsis_labels(unnamed) : "") + after;
}

}  // namespace

std::string labels_in(std::string_view labels, std::string_view others, bool among) {
  std::string kept;
  std::ranges::copy_if(labels, std::back_inserter(kept), [&](char c) { return (count_in(others, c) > 0) == among; });
  return kept;
}

Dims label_positions(std::string_view wanted, std::string_view labels) {
  Dims positions;
  for (const char label : wanted) positions.push_back(static_cast<std::int64_t>(labels.find(label)));
  return positions;
}

EinsumPlan::EinsumPlan(std::string_view equation, const std::vector<TensorMeta>& operands) {
  in_context(text("einsum '{}'", equation), [&] {
    const std::size_t arrow = equation.find("->");
    std::string_view rest = equation.substr(0, arrow);
    std::size_t most_unnamed = 0;
    sizes.fill(1);
    for (const TensorMeta& operand : operands) {
      require(operand.dtype == operands[0].dtype && operand.device == operands[0].device,
              "the operands {} and {} must have one dtype and device", operands[0], operand);
      const std::string_view term = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(term.size() + 1, rest.size()));
      const std::size_t unnamed = operand.shape.rank() - (term.size() - count_in(term, '.'));
      most_unnamed = std::max(most_unnamed, unnamed);
      const std::string& labels = inputs.emplace_back(expand_ellipsis(term, unnamed));
      for (std::size_t axis = 0; axis < labels.size(); ++axis) {
        SymInt& size = sizes.at(static_cast<std::size_t>(labels[axis]));
        const SymInt given = operand.shape.dims().sym(axis);
        require(given.example() == size.example() || given.example() == 1 || size.example() == 1,
                "dim {} of {} has size {}, but another for '{}' has {}", axis, operand.shape, given,
                is_letter(labels[axis]) ? std::string_view(&labels[axis], 1) : ellipsis, size);
        require(given == operand.shape.dims().sym(labels.find(labels[axis])),
                "the diagonal '{}' of {} needs equal sizes", labels[axis], operand.shape);
        size = combine_sizes(SizeOp::broadcast, size, given);
      }
    }
    const std::string all = needed_from(0);
    if (arrow != std::string_view::npos) {
      output = expand_ellipsis(equation.substr(arrow + 2), most_unnamed);
    } else {
      std::ranges::copy_if(all, std::back_inserter(output),
                           [&](char c) { return is_letter(c) && count_in(all, c) == 1; });
      std::ranges::sort(output);
      output.insert(0, ellipsis_labels(most_unnamed));
    }
    for (const char label : output)
      require(count_in(output, label) == 1 && count_in(all, label) > 0,
              "'{}' must stand once in the output, and in some operand", label);
  });
}

Shape EinsumPlan::shape_of(std::string_view labels) const {
  Dims dims;
  for (const char label : labels) dims.push_back(sizes.at(static_cast<std::size_t>(label)));
  return dims;
}

std::string EinsumPlan::needed_from(std::size_t next) const {
  std::string needed = output;
  for (const std::string& labels : std::span(inputs).subspan(next)) needed += labels;
  return needed;
}

}  // namespace kiln::detail
