#include "kiln/ops/special.hpp"

#include <Eigen/Core>
#include <cmath>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "../ops/check.hpp"

namespace kiln::op {
namespace {

double inverse_erf(double x) {
  if (std::abs(x) >= 0.5) return std::copysign(Eigen::numext::ndtri((1 - std::abs(x)) / 2), x) / std::numbers::sqrt2;
  // Adding 1 loses the digits of a small number, which a step of Newton's method brings back.
  const double y = Eigen::numext::ndtri((1 + x) / 2) / std::numbers::sqrt2;
  return y - (std::erf(y) - x) * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi);
}

double polygamma_of(std::int64_t order, double x) {
  if (order == 0) return x == 0 ? -1 / x : Eigen::numext::digamma(x);
  const auto at = [&](double place) { return Eigen::numext::polygamma(static_cast<double>(order), place); };
  const double fraction = x - std::floor(x);
  if (!(x < 0 && fraction > 0)) return at(x);
  // Eigen would count up from x. The reflection formula says that at(x) - sign * at(1 - x) has the period 1.
  const double sign = order % 2 == 0 ? 1 : -1;
  return at(fraction) + sign * (at(1 - x) - at(1 - fraction));
}

}  // namespace

TensorMeta Special::infer(const TensorMeta& x) const {
  const detail::Check check(to_string(kind));
  constexpr std::int64_t highest_order = 169;  // the factorial of more overflows
  check.is_float("input", x);
  if (kind == SpecialKind::polygamma)
    check(order >= 0 && order <= highest_order, "the order is {}, but must be from 0 to {}", order, highest_order);
  else
    check(order == 0, "it takes no order");
  return x;
}

double Special::compute(double x) const {
  switch (kind) {
    case SpecialKind::asin: return std::asin(x);
    case SpecialKind::acos: return std::acos(x);
    case SpecialKind::atan: return std::atan(x);
    case SpecialKind::sinh: return std::sinh(x);
    case SpecialKind::cosh: return std::cosh(x);
    case SpecialKind::asinh: return std::asinh(x);
    case SpecialKind::acosh: return std::acosh(x);
    case SpecialKind::atanh: return std::atanh(x);
    case SpecialKind::erfc: return std::erfc(x);
    case SpecialKind::erfinv: return inverse_erf(x);
    // Unlike `std::lgamma`, it writes to no global variable.
    case SpecialKind::lgamma: return Eigen::numext::lgamma(x);
    case SpecialKind::polygamma: break;
  }
  return polygamma_of(order, x);
}

TensorData Special::compute(const TensorData& x) const {
  TensorData y = x.cast(DType::f64);
  for (double& value : y.mutable_values<double>()) value = compute(value);
  return y.cast(x.dtype());
}

TensorMeta SpecialBinary::infer(const TensorMeta& a, const TensorMeta& b) const {
  const detail::Check check(to_string(kind));
  check.is_float("input", a);
  check.goes_with(a, "second operand", b);
  return a.with(check.broadcast(a.shape, b.shape));
}

double SpecialBinary::compute(double a, double b) const {
  return kind == SpecialBinaryKind::atan2 ? std::atan2(a, b) : std::fmod(a, b);
}

TensorData SpecialBinary::compute(const TensorData& a, const TensorData& b) const {
  TensorData y = a.cast(DType::f64);
  const TensorData wide = b.cast(DType::f64);
  const double* next = wide.values<double>().data();
  for (double& value : y.mutable_values<double>()) value = compute(value, *next++);
  return y.cast(a.dtype());
}

}  // namespace kiln::op
