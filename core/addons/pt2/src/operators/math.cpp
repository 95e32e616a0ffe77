// Elementwise functions of one tensor.

#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

template <UnaryKind Kind>
Array unary(Operand x) {
  return run(op::Unary{Kind}, Array(std::move(x)));
}

template <UnaryKind Kind>
Array rounding(const Array& x) {
  return is_float(x.dtype()) ? run(op::Unary{Kind}, x) : x;
}

template <SpecialKind Kind>
Array special(Operand x) {
  return run(op::Special{Kind}, Array(std::move(x)));
}

Array normal_cdf_of(Operand x) { return special<SpecialKind::erfc>({x / -std::numbers::sqrt2}) * 0.5; }

Array log_normal_cdf(Operand given) {
  // Further out, erfc is too small for f64, and three terms of its asymptotic series are exact enough.
  constexpr double far_left = -37;
  const Array x = given.cast(DType::f64);
  const Array near = at_least(x, far_left);
  const Array far = where(x < far_left, x, far_left);
  const Array t = 1 / (far * far);
  const Array series = -0.5 / t - log(far * -std::sqrt(2 * std::numbers::pi)) + log1p(t * (t * (3 - t * 15) - 1));
  return where(x < far_left, series,
               where(x > 0, log1p(-normal_cdf_of({-at_least(x, 0)})), log(normal_cdf_of({near}))));
}

Array multivariate_lgamma(Operand x, std::int64_t p) {
  const Array halves = counting(p).cast(x.dtype()) * 0.5;
  const double constant = static_cast<double>(p) * (static_cast<double>(p) - 1) / 4 * std::log(std::numbers::pi);
  return special<SpecialKind::lgamma>({x.unsqueeze(-1) - halves}).sum({-1}) + constant;
}

Array without_nan(const Array& x, double nan, std::optional<double> high, std::optional<double> low) {
  if (!is_float(x.dtype())) return x;
  const double largest = facts_of(x.dtype()).largest;
  return where(is_nan(x), nan,
               where(x == infinity, high.value_or(largest), where(x == -infinity, low.value_or(-largest), x)));
}

void add_special(OperatorTable& table) {
  using enum SpecialKind;
  table.add("asin|arcsin(self)", special<asin>);
  table.add("acos|arccos(self)", special<acos>);
  table.add("atan|arctan(self)", special<atan>);
  table.add("sinh(self)", special<sinh>);
  table.add("cosh(self)", special<cosh>);
  table.add("asinh|arcsinh(self)", special<asinh>);
  table.add("acosh|arccosh(self)", special<acosh>);
  table.add("atanh|arctanh(self)", special<atanh>);
  table.add("erfc|special_erfc(self)", special<erfc>);
  table.add("erfinv|special_erfinv(self)", special<erfinv>);
  table.add("lgamma|special_gammaln(self)", special<lgamma>);
  table.add("digamma|special_digamma|special_psi(self)", special<polygamma>);
  table.add("polygamma|special_polygamma(n, self)",
            [](std::int64_t n, Operand x) { return run(op::Special{polygamma, n}, x); });
  table.add("mvlgamma|special_multigammaln(self, p)", multivariate_lgamma);
  table.add("special_ndtr(self)", normal_cdf_of);
  table.add("special_log_ndtr(self)", log_normal_cdf);
}

void add_unary(OperatorTable& table) {
  using enum UnaryKind;
  table.add("abs|absolute(self)", unary<abs>);
  table.add("sign|sgn(self)", unary<sign>);
  table.add("exp(self)", unary<exp>);
  table.add("expm1|special_expm1(self)", unary<expm1>);
  table.add("log(self)", unary<log>);
  table.add("log1p|special_log1p(self)", unary<log1p>);
  table.add("sqrt(self)", unary<sqrt>);
  table.add("rsqrt(self)", unary<rsqrt>);
  table.add("sin(self)", unary<sin>);
  table.add("cos(self)", unary<cos>);
  table.add("tan(self)", unary<tan>);
  table.add("tanh(self)", unary<tanh>);
  table.add("sigmoid|special_expit(self)", unary<sigmoid>);
  table.add("erf|special_erf(self)", unary<erf>);
  table.add("floor(self)", rounding<floor>);
  table.add("ceil(self)", rounding<ceil>);
  table.add("round(self)", rounding<round>);
}

}  // namespace

Array truncated(const Array& x) { return is_float(x.dtype()) ? where(x < 0, ceil(x), floor(x)) : x; }
Array root_or_zero(const Array& x) { return where(x == 0, 0, sqrt(where(x == 0, 1, x))); }

void add_math(OperatorTable& table) {
  add_unary(table);
  add_special(table);
  table.add("round(self, decimals)", [](Operand x, double decimals) {
    const double scale = std::pow(10, std::abs(decimals));
    return decimals < 0 ? round(x / scale) * scale : round(x * scale) / scale;
  });
  table.add("trunc|fix(self)", truncated);
  table.add("frac(self)", [](Array x) { return x - truncated(x); });
  table.add("reciprocal(self)", [](Operand x) { return 1 / x; });
  table.add("exp2|special_exp2(self)", [](Operand x) { return pow(x.scalar(2), x); });
  table.add("log2(self)", [](Operand x) { return log(x.cast(DType::f64)) / std::numbers::ln2; });
  table.add("log10(self)", [](Operand x) { return log(x.cast(DType::f64)) / std::numbers::ln10; });
  table.add("deg2rad(self)", [](Operand x) { return x * (std::numbers::pi / 180); });
  table.add("rad2deg(self)", [](Operand x) { return x * (180 / std::numbers::pi); });
  table.add("logit|special_logit(self, eps=None)", [](Operand x, std::optional<double> eps) {
    const Array p = eps ? where(x < *eps, *eps, clamped(x, {}, 1 - *eps)) : x;
    return log(p / (1 - p));
  });
  table.add("sinc|special_sinc(self)", [](Operand x) {
    const Array angle = where(x == 0, 1, x.cast(DType::f64)) * std::numbers::pi;
    return where(x == 0, 1, sin(angle) / angle);
  });
  table.add("special_entr(self)", [](Operand x) { return where(x < 0, -infinity, -x_log_y(x, x)); });
  table.add("nan_to_num(self, nan=0, posinf=None, neginf=None)", without_nan);
}

}  // namespace kiln::detail::pt2
