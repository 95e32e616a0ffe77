// The operators on complex tensors that are not linear. `add_linear` covers the others.

#include "kiln/tensor/einsum.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

/// For a `multiply` that is linear in each operand.
template <class Multiply>
Complex bilinear(const Complex& a, const Complex& b, const Multiply& multiply) {
  return {multiply(a.re, b.re) - multiply(a.im, b.im), multiply(a.re, b.im) + multiply(a.im, b.re)};
}

Complex complex_times(Complex a, Complex b) { return bilinear(a, b, std::multiplies()); }
Complex complex_product(Complex a, Complex b) { return bilinear(a, b, product<Interpreted>); }
Complex conjugate(Complex z) { return {z.re, -z.im}; }
Array squared_magnitude(const Complex& z) { return z.re * z.re + z.im * z.im; }
Complex from_polar(Array length, Array angle) { return {length * cos(angle), length * sin(angle)}; }
Array angle_of(Complex z) { return run(op::SpecialBinary{SpecialBinaryKind::atan2}, z.im, z.re); }

Array magnitude_of(Complex z) {
  const Array unit = unit_for(z.re, z.im);
  return root_or_zero(squared_magnitude({z.re / unit, z.im / unit})) * unit;
}

Complex complex_quotient(Complex a, Complex b) {
  const Array unit = unit_for(b.re, b.im);
  const Complex divisor{b.re / unit, b.im / unit};
  const Complex numerator = complex_times(a, conjugate(divisor));
  const Array denominator = squared_magnitude(divisor) * unit;
  return {numerator.re / denominator, numerator.im / denominator};
}

Complex complex_linear(Complex x, Complex weight, std::optional<Complex> bias) {
  const Complex y = complex_product(x, weight.re.rank() == 1 ? weight : Complex{weight.re.mT(), weight.im.mT()});
  return bias ? Complex{y.re + bias->re, y.im + bias->im} : y;
}

/// One real einsum for each choice of parts. Each imaginary one turns the term by a quarter.
Complex complex_einsum(std::string equation, std::vector<Complex> operands) {
  constexpr std::size_t most_operands = 8;
  require(operands.size() <= most_operands, "Kiln implements it for up to {} complex operands", most_operands);
  std::array<MaybeArray, 2> sums;
  for (unsigned choice = 0; choice < 1U << operands.size(); ++choice) {
    Arrays parts;
    for (const Complex& z : operands) parts.push_back((choice >> parts.size() & 1U) != 0 ? z.im : z.re);
    const int quarters = std::popcount(choice) % 4;
    const Array term = quarters < 2 ? einsum_of(equation, parts) : -einsum_of(equation, parts);
    MaybeArray& sum = sums.at(quarters % 2);
    sum = sum ? *sum + term : term;
  }
  return {sums[0].value(), sums[1].value()};
}

}  // namespace

void add_complex(OperatorTable& table) {
  table.add("complex(real, imag)", [](Array re, Array im) {
    const Shape shape = broadcast_shapes(re.shape(), im.shape());
    return Complex{re.expand(shape), im.expand(shape)};
  });
  table.add("polar(abs, angle)", from_polar);
  table.add("view_as_complex(self)", unpacked);
  table.add("view_as_real(self)", packed);
  table.add("real(self)", [](Complex z) { return z.re; });
  table.add("imag(self)", [](Complex z) { return z.im; });
  table.add("isreal(self)", [](Complex z) { return z.im == 0; });
  table.add("conj|_conj|conj_physical|_conj_physical(self)", [](Array x) { return x; });
  table.add("conj|_conj|conj_physical|_conj_physical(self)", conjugate);
  table.add("mH|adjoint|matrix_H(self)", [](Complex z) { return Complex{z.re.mT(), -z.im.mT()}; });
  table.add("abs|absolute(self)", magnitude_of);
  table.add("sqrt(self)", [](Complex z) { return from_polar(sqrt(magnitude_of(z)), angle_of(z) * 0.5); });
  table.add("angle(self)",
            [](Operand x) { return where(is_nan(x), x.detach(), where(x < 0, std::numbers::pi, x.scalar(0))); });
  table.add("angle(self)", angle_of);
  table.add("exp(self)", [](Complex z) { return from_polar(exp(z.re), z.im); });
  table.add("log(self)", [](Complex z) { return Complex{log(magnitude_of(z)), angle_of(z)}; });
  table.add("mul|multiply(self, other)", complex_times);
  table.add("square|pow(self, exponent:2)", [](Complex z) { return complex_times(z, z); });
  table.add("div|divide|true_divide(self, other)", complex_quotient);
  table.add("reciprocal(self, numerator=1)", [](Complex z, Complex one) { return complex_quotient(one, z); });
  table.add("matmul|linalg_matmul(self, other)", complex_product);
  table.add("mm|bmm(self, mat2)", complex_product);
  table.add("linear(input, weight, bias=None)", complex_linear);
  table.add("einsum(equation, tensors)", complex_einsum);
}

}  // namespace kiln::detail::pt2
