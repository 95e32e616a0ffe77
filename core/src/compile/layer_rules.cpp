// Linear layers, convs and norms.

#include <cmath>

#include "rewrite.hpp"

namespace kiln::detail {
namespace {

/// Whether `x` is a constant with one value for each entry of the last axis of `y`.
bool is_row_for(const Expression& x, const Expression& y) {
  return x.is_constant() && x.shape().rank() > 0 && y.shape().rank() > 0 &&
         x.shape().sym_size(-1) == y.shape().sym_size(-1) && x.shape().sym_numel() == x.shape().sym_size(-1);
}

Expression flat(const Expression& x) { return x.reshaped({x.shape().sym_numel()}); }

/// What `y` is the mean of, over the last axis alone.
Replacement averaged_rows(const Expression& y) {
  const auto* mean = y.as<op::Reduce>();
  if (mean == nullptr || mean->kind != ReduceKind::mean || !mean->keepdim || mean->dims.size() != 1)
    return std::nullopt;
  return y[0].shape().axis(mean->dims[0]) + 1 == y[0].shape().rank() ? Replacement(y[0]) : std::nullopt;
}

bool is_square_of(const Expression& y, const Expression& x) {
  return ((y.is(BinaryKind::mul) && y[1] == x) || (y.is(BinaryKind::pow) && y[1].number() == 2)) && y[0] == x &&
         y.shape() == x.shape();
}

/// `x` and `eps`, if `y` is x / sqrt(mean(x^2) + eps).
std::optional<std::pair<Expression, double>> divided_by_rms(const Expression& y) {
  std::vector<std::pair<Expression, Expression>> quotients;
  if (y.is(BinaryKind::div) && y[1].is(UnaryKind::sqrt)) quotients.emplace_back(y[0], y[1][0]);
  for (const auto& [x, factor] : y.either_way(BinaryKind::mul)) {
    if (factor.is(UnaryKind::rsqrt)) quotients.emplace_back(x, factor[0]);
    if (factor.is(BinaryKind::div) && factor[1].is(UnaryKind::sqrt) && factor[0].number() == 1)
      quotients.emplace_back(x, factor[1][0]);
  }
  for (const auto& [x, radicand] : quotients) {
    for (const auto& [mean, addend] : radicand.either_way(BinaryKind::add)) {
      const Replacement squares = averaged_rows(mean);
      const double eps = squares && is_square_of(*squares, x) ? addend.number().value_or(0) : 0;
      if (eps > 0 && std::isfinite(eps)) return std::pair(x, eps);
    }
  }
  return std::nullopt;
}

template <std::size_t Axes>
Replacement folded_into_conv(const Expression& y, double eps) {
  const Expression conv = y[0];
  const auto* op = conv.as<op::Conv<Axes>>();
  if (op == nullptr || !conv.has_one_reader() || !conv[1].is_constant()) return std::nullopt;
  const auto binary = [&](BinaryKind kind, const Expression& a, const Expression& b) {
    return y.make(op::Binary{kind}, {a, b});
  };
  const Expression variance = binary(BinaryKind::add, y[4], y.make(op::Full{{}, eps}, {}));
  const Expression scale = binary(BinaryKind::div, y[1], y.make(op::Unary{UnaryKind::sqrt}, {variance}));
  const Expression weight = binary(BinaryKind::mul, conv[1], scale.reshaped(scale.shape() + Dims::filled(Axes + 1, 1)));
  const Expression centre = conv.operand_count() > 2 ? binary(BinaryKind::sub, y[3], conv[2]) : y[3];
  return y.make(*op, {conv[0], y.make(op::ConvWeightLayout{}, {weight}),
                      binary(BinaryKind::sub, y[2], binary(BinaryKind::mul, centre, scale))});
}

}  // namespace

Replacement as_linear(const Expression& y) {
  if (y.as<op::Matmul>() == nullptr && y.as<op::MatrixProduct>() == nullptr) return std::nullopt;
  if (!y[1].is_constant() || y[1].shape().rank() != 2) return std::nullopt;
  return y.make(op::Linear{}, {y[0], y[1].transposed()});
}

Replacement as_integer_linear(const Expression& y) {
  for (const auto& [floats, scale] : y.either_way(BinaryKind::mul)) {
    if (floats.as<op::Cast>() == nullptr || !floats.has_one_reader() || floats.shape() != y.shape()) continue;
    const Expression sums = floats[0].as<op::Reshape>() != nullptr ? floats[0][0] : floats[0];
    if (sums.as<op::IntegerProduct>() == nullptr || y.shape().rank() == 0) continue;
    const Shape columns = sums.shape().from(1);
    const bool is_for_columns = scale.shape().sym_numel() == 1 || scale.shape() == columns;
    if (y.shape().size(-1) != columns[0] || !is_for_columns) continue;
    const Expression a = sums[0].reshaped(y.shape().with(y.shape().rank() - 1, sums[0].shape()[1]));
    return y.make(op::IntegerLinear{},
                  {a, sums[1], sums[2], sums[3], y.make(op::Expand{columns.dims()}, {flat(scale)})});
  }
  return std::nullopt;
}

Replacement as_row_norm(const Expression& y) {
  for (const auto& [normalized, weight] : y.either_way(BinaryKind::mul)) {
    const auto found = is_row_for(weight, normalized) ? divided_by_rms(normalized) : std::nullopt;
    if (!found || found->first.shape() != normalized.shape()) continue;
    const auto& [x, eps] = *found;
    if (!x.is(BinaryKind::sub) || averaged_rows(x[1]) != x[0]) return y.make(op::RmsNorm{eps}, {x, flat(weight)});
    return y.make(op::Norm{NormKind::layer_norm, eps},
                  {x[0], flat(weight), y.make(op::Full{flat(weight).shape()}, {})});
  }
  return std::nullopt;
}

Replacement with_bias_inside(const Expression& y) {
  for (const auto& [x, bias] : y.either_way(BinaryKind::add)) {
    if (!is_row_for(bias, x) || !x.has_one_reader()) continue;
    if (x.as<op::Linear>() != nullptr && x.operand_count() == 2) return y.make(op::Linear{}, {x[0], x[1], flat(bias)});
    if (x.as<op::IntegerLinear>() != nullptr && x.operand_count() == 5)
      return y.make(op::IntegerLinear{}, {x[0], x[1], x[2], x[3], x[4], flat(bias)});
    const auto* norm = x.as<op::Norm>();
    if (norm != nullptr && norm->kind == NormKind::layer_norm && x[2].shape().rank() == 1)
      return y.make(*norm, {x[0], x[1], y.make(op::Binary{BinaryKind::add}, {x[2], flat(bias)})});
  }
  return std::nullopt;
}

Replacement with_batch_norm_folded(const Expression& y) {
  const auto* norm = y.as<op::BatchNormInference>();
  if (norm == nullptr || !y[1].is_constant() || !y[4].is_constant()) return std::nullopt;
  for (const auto fold : {folded_into_conv<1>, folded_into_conv<2>, folded_into_conv<3>}) {
    if (const Replacement conv = fold(y, norm->eps)) return conv;
  }
  return std::nullopt;
}

}  // namespace kiln::detail
