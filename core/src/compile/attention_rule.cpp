// softmax(query key^T * scale + mask) value, as exporters write it.

#include <algorithm>
#include <cmath>

#include "rewrite.hpp"

namespace kiln::detail {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();
/// Beside a score that is not masked, adding this or less gives a weight of exactly 0.
constexpr double negligible_score = -1e30;

bool is_product(const Expression& y) { return y.as<op::Matmul>() != nullptr || y.as<op::MatrixProduct>() != nullptr; }

/// `x` without the constant factors at its end, which go into `scale`.
Expression unscaled(const Expression& x, double& scale) {
  auto parts = x.either_way(BinaryKind::mul);
  if (x.is(BinaryKind::div)) parts.emplace_back(x[0], x[1]);
  for (const auto& [rest, factor] : parts) {
    const double number = factor.number().value_or(0);
    if (number <= 0 || !std::isfinite(number) || rest.shape() != x.shape()) continue;
    scale *= x.is(BinaryKind::div) ? 1 / number : number;
    return unscaled(rest, scale);
  }
  return x;
}

enum class MaskPattern : std::uint8_t { hides_nothing, causal, other };

/// `is_inverted` is for a bool mask that is true where a score is hidden.
MaskPattern pattern_in(const TensorData& mask, bool is_inverted) {
  const TensorData data = mask.cast(DType::f32);
  const std::span<const float> values = data.values<float>();
  const bool is_bool = mask.dtype() == DType::boolean;
  const auto sees = [&](float value) { return is_bool ? (value != 0) != is_inverted : value == 0; };
  if (std::ranges::all_of(values, sees)) return MaskPattern::hides_nothing;
  const Shape shape = mask.shape();
  if (shape.rank() < 2) return MaskPattern::other;
  const std::int64_t columns = shape.size(-1);
  for (std::int64_t row = 0; row < std::ssize(values) / columns; ++row) {
    const auto line = values.subspan(static_cast<std::size_t>(row * columns), static_cast<std::size_t>(columns));
    const auto diagonal = line.begin() + std::min(columns, row % shape.size(-2) + 1);
    const auto hides = [&](float value) { return is_bool ? !sees(value) : value <= negligible_score; };
    if (!std::all_of(line.begin(), diagonal, sees) || !std::all_of(diagonal, line.end(), hides))
      return MaskPattern::other;
  }
  return MaskPattern::causal;
}

MaskPattern pattern_of(const Expression& mask, const Shape& scores, bool is_inverted) {
  if (!mask.is_constant()) return MaskPattern::other;
  const MaskPattern pattern = mask.classified_by([=](const TensorData& data) { return pattern_in(data, is_inverted); });
  const auto matrix_of = [](const Shape& shape) { return shape.from(shape.rank() - 2); };
  if (pattern == MaskPattern::causal && matrix_of(mask.shape()) != matrix_of(scores)) return MaskPattern::other;
  return pattern;
}

/// The scores without their masks.
struct Unmasked {
  Expression scores;
  bool is_causal = false;
  Replacement mask = {};

  /// Takes off one more mask, if the op can stand for it. `fill` is what a bool mask puts in a hidden score's place.
  bool peel(const Expression& inner, const Expression& given, double fill = minus_infinity, bool is_inverted = false) {
    if (inner.shape() != scores.shape() || fill > negligible_score || std::isnan(fill)) return false;
    const MaskPattern pattern = pattern_of(given, scores.shape(), is_inverted);
    // With a finite fill or with two masks, a row that is wholly hidden would get other weights.
    if (pattern != MaskPattern::hides_nothing && (is_causal || mask)) return false;
    if (pattern == MaskPattern::other && fill != minus_infinity) return false;
    if (pattern == MaskPattern::causal) is_causal = true;
    if (pattern == MaskPattern::other)
      mask = is_inverted ? given.make(op::Unary{UnaryKind::logical_not}, {given}) : given;
    scores = inner;
    return true;
  }

  bool peel_any() {
    const Expression y = scores;
    if (y.as<op::Where>() != nullptr) {
      if (const std::optional<double> fill = y[2].number()) return peel(y[1], y[0], *fill);
      const std::optional<double> fill = y[1].number();
      return fill && peel(y[2], y[0], *fill, true);
    }
    if (!y.is(BinaryKind::add)) return false;
    double ignored = 1;
    return is_product(unscaled(y[1], ignored)) ? peel(y[1], y[0]) : peel(y[0], y[1]);
  }
};

/// PyTorch's exporter turns the NaNs of a wholly masked row into zeros, which the op does too.
Expression without_nan_guard(const Expression& y) {
  const bool is_guard = y.as<op::Where>() != nullptr && y[0].is(CompareKind::ne) && y[0][0] == y[2] && y[0][1] == y[2];
  return is_guard && y[1].number() == 0 ? y[2] : y;
}

}  // namespace

Replacement as_attention(const Expression& y) {
  const std::size_t rank = y.shape().rank();
  if (!is_product(y) || rank < 3 || rank > 4) return std::nullopt;
  const Expression weights = without_nan_guard(y[0]);
  const auto* softmax = weights.as<op::Softmax>();
  if (softmax == nullptr || softmax->kind != SoftmaxKind::softmax || weights.shape().axis(softmax->dim) != rank - 1)
    return std::nullopt;
  Unmasked found{weights[0]};
  while (found.peel_any()) {
  }
  double scale = 1;
  const Expression product = unscaled(found.scores, scale);
  if (!is_product(product)) return std::nullopt;
  const Expression query = unscaled(product[0], scale);
  const Expression transposed_key = unscaled(product[1], scale);
  const auto has_all_heads = [&](const Expression& x) {
    return x.shape().rank() == rank && x.shape().before(rank - 2) == y.shape().before(rank - 2) && !x.is_empty();
  };
  if (!has_all_heads(query) || !has_all_heads(transposed_key) || !has_all_heads(y[1]) ||
      !std::isnormal(static_cast<float>(scale)))
    return std::nullopt;

  std::vector<Expression> operands{query, transposed_key.transposed(), y[1]};
  for (Expression& x : operands) x = x.reshaped(Shape(Dims::filled(4 - rank, 1)) + x.shape());
  if (found.mask) operands.push_back(*found.mask);
  return y.make(op::Attention{{.is_causal = found.is_causal, .scale = scale}}, operands).reshaped(y.shape());
}

}  // namespace kiln::detail
