#pragma once

#include "kiln/tensor/matmul.hpp"

namespace kiln {
namespace detail {

/// An einsum equation as a template argument, so that the result's rank is known at compile time.
template <std::size_t N>
struct Equation {
  constexpr Equation(const char (&given)[N]) {
    for (const char c : given) {
      if (c != ' ' && c != '\0') letters[length++] = c;
    }
  }

  constexpr std::string_view text() const { return {letters.data(), length}; }

  std::array<char, N> letters{};
  std::size_t length = 0;
};

constexpr std::size_t count_in(std::string_view text, char wanted) {
  std::size_t count = 0;
  for (const char c : text) count += c == wanted ? 1 : 0;
  return count;
}

/// The rank of the result, or nothing if the equation's terms do not fit operands of `ranks`.
constexpr std::optional<std::size_t> einsum_rank(std::string_view equation, std::initializer_list<std::size_t> ranks) {
  const std::string_view inputs = equation.substr(0, equation.find("->"));
  if (count_in(inputs, ',') + 1 != ranks.size()) return std::nullopt;
  std::size_t unnamed = 0;  // the axes that "..." stands for
  std::string_view rest = inputs;
  for (const std::size_t rank : ranks) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(term.size() < rest.size() ? term.size() + 1 : term.size());
    const std::size_t named = term.size() - count_in(term, '.');
    if (named > rank || (named < rank && named == term.size())) return std::nullopt;
    unnamed = rank - named > unnamed ? rank - named : unnamed;
  }
  if (inputs.size() < equation.size()) {
    const std::string_view output = equation.substr(inputs.size() + 2);
    return output.size() - count_in(output, '.') + (count_in(output, '.') > 0 ? unnamed : 0);
  }
  for (const char c : inputs) unnamed += c != ',' && c != '.' && count_in(inputs, c) == 1 ? 1 : 0;
  return unnamed;
}

/// A parsed equation with a label for every axis, including those that "..." stands for.
struct EinsumPlan {
  EinsumPlan(std::string_view equation, const std::vector<TensorMeta>& operands);

  /// The sizes of `labels`, after broadcasting.
  Shape shape_of(std::string_view labels) const;
  /// The labels that the output or an operand from `next` on still needs.
  std::string needed_from(std::size_t next) const;

  std::vector<std::string> inputs;
  std::string output;
  std::array<SymInt, 128> sizes{};
};

/// The `labels` that occur in `others`, or with `among` false those that do not.
std::string labels_in(std::string_view labels, std::string_view others, bool among = true);
/// The index in `labels` of each of `wanted`.
Dims label_positions(std::string_view wanted, std::string_view labels);

/// An operand of einsum, with a label for each axis.
template <class B>
struct Labelled {
  Value<B> value;
  std::string labels;

  Value<B> ordered(const std::string& order) const {
    return apply<B>(op::Permute{label_positions(order, labels)}, value);
  }

  /// Replaces each pair of axes that share a label by their diagonal.
  void take_diagonals() {
    for (std::size_t i = labels.size(); i-- > 0;) {
      const std::size_t first = labels.find(labels[i]);
      if (first == i) continue;
      const char label = labels[i];
      Dims order;
      std::string kept;
      for (std::size_t axis = 0; axis < labels.size(); ++axis) {
        if (axis == first || axis == i) continue;
        order.push_back(static_cast<std::int64_t>(axis));
        kept += labels[axis];
      }
      const SymInt size = value.shape().dims().sym(i);
      const Value<B> last =
          apply<B>(op::Permute{order + Dims{static_cast<std::int64_t>(first), static_cast<std::int64_t>(i)}}, value);
      value = apply<B>(op::Slice{.dim = -1, .step = size + 1}, last.flatten(-2));
      labels = kept + label;
      i = labels.size();
    }
  }

  void sum_all_but(const std::string& needed) {
    const std::string summed = labels_in(labels, needed, false);
    if (summed.empty()) return;
    value = value.sum(label_positions(summed, labels)).cast(value.dtype());
    labels = labels_in(labels, needed);
  }
};

/// Contracts two operands with one batched matmul, summing over the labels that are not `needed`.
template <class B>
Labelled<B> contract(const EinsumPlan& plan, Labelled<B> a, Labelled<B> b, const std::string& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  const std::string shared = labels_in(a.labels, b.labels);
  const std::string batch = labels_in(shared, needed);
  const std::string depth = labels_in(shared, needed, false);
  const std::string rows = labels_in(a.labels, shared, false);
  const std::string columns = labels_in(b.labels, shared, false);
  const auto count = [&](const std::string& labels) { return plan.shape_of(labels).sym_numel(); };
  const Value<B> left = a.ordered(batch + rows + depth).reshape({count(batch), count(rows), count(depth)});
  const Value<B> right = b.ordered(batch + depth + columns).reshape({count(batch), count(depth), count(columns)});
  const Value<B> product = is_float(left.dtype()) ? matmul(left, right) : integer_matmul(left, right);
  return {product.reshape(plan.shape_of(batch + rows + columns)), batch + rows + columns};
}

template <class B>
Value<B> einsum(std::string_view equation, const std::vector<Value<B>>& operands) {
  const EinsumPlan plan(equation, map_operand([](const Value<B>& x) { return x.meta(); }, operands));
  Labelled<B> result;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Labelled<B> next{operands[i].expand(plan.shape_of(plan.inputs[i])), plan.inputs[i]};
    next.take_diagonals();
    result = i == 0 ? next : contract(plan, result, next, plan.needed_from(i + 1));
  }
  result.sum_all_but(plan.output);
  return result.ordered(plan.output);
}

/// The same for an equation from a file, which the compiler has not checked.
template <class B>
Value<B> einsum_of(std::string equation, const std::vector<Value<B>>& operands) {
  std::erase(equation, ' ');
  std::string_view terms = std::string_view(equation).substr(0, equation.find("->"));
  require(count_in(terms, ',') + 1 == operands.size(), "the equation '{:.80}' does not have {} terms", equation,
          operands.size());
  for (const Value<B>& x : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    require(einsum_rank(term, {x.rank()}).has_value(), "the term '{:.20}' does not fit {}", term, x.shape());
  }
  return einsum(equation, operands);
}

}  // namespace detail

/// `torch.einsum` on float tensors, with the equation as a template argument: `einsum<"bij,bjk->bik">(a, b)`. It
/// supports an ellipsis, an implicit output and letters repeated in one operand. Operands are contracted from left to
/// right.
template <detail::Equation Text, class B, std::size_t... Rank>
auto einsum(const Tensor<B, Rank>&... operands) {
  constexpr std::optional<std::size_t> rank = detail::einsum_rank(Text.text(), {Rank...});
  static_assert(rank.has_value(), "wrong rank: einsum needs one term for each operand, with one letter for each axis");
  return Tensor<B, rank.value_or(0)>(detail::einsum<B>(Text.text(), {operands.primitive()...}));
}

}  // namespace kiln
