#include "numbers.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::detail::pt2 {
namespace {

using Numbers = std::span<const Scalar>;

bool are_whole(Numbers x) { return x[0].is_integer() && x[1].is_integer(); }

template <SizeOp Kind, class Real>
Scalar arithmetic(Numbers x) {
  if (are_whole(x)) return combine_sizes(Kind, x[0].size(), x[1].size());
  return Real()(x[0].real(), x[1].real());
}

template <class Relation>
Scalar comparison(Numbers x) {
  return are_whole(x) ? Relation()(x[0].size(), x[1].size()) : Relation()(x[0].real(), x[1].real());
}

Scalar floor_quotient(Numbers x) {
  if (!are_whole(x)) return std::floor(x[0].real() / x[1].real());
  const SymInt a = x[0].size();
  const SymInt b = x[1].size();
  const SymInt toward_zero = combine_sizes(SizeOp::divide, a, b);
  return (a < 0) != (b < 0) && a % b != 0 ? toward_zero - 1 : toward_zero;
}

Scalar floor_remainder(Numbers x) {
  const Scalar taken = arithmetic<SizeOp::multiply, std::multiplies<>>(std::array{floor_quotient(x), x[1]});
  return arithmetic<SizeOp::subtract, std::minus<>>(std::array{x[0], taken});
}

Scalar power_of(Numbers x) {
  constexpr std::int64_t bits = 64;
  if (!are_whole(x) || x[1].integer() < 0 || x[1].integer() > bits) return std::pow(x[0].real(), x[1].real());
  SymInt power = 1;
  for (std::int64_t i = 0; i < x[1].integer(); ++i) power = combine_sizes(SizeOp::multiply, power, x[0].size());
  return power;
}

Scalar rounded(Scalar x, double (*rounding)(double)) { return x.is_integer() ? x : as_size(rounding(x.real())); }
Scalar negated(Numbers x) { return arithmetic<SizeOp::subtract, std::minus<>>(std::array{Scalar(0), x[0]}); }

constexpr auto number_functions = std::to_array<NumberFunction>({
    {{"add", "Add", "+"}, 2, arithmetic<SizeOp::add, std::plus<>>},
    {{"sub", "-"}, 2, arithmetic<SizeOp::subtract, std::minus<>>},
    {{"mul", "Mul", "*"}, 2, arithmetic<SizeOp::multiply, std::multiplies<>>},
    {{"floordiv", "FloorDiv", "CleanDiv", "//"}, 2, floor_quotient},
    {{"mod", "Mod", "PythonMod", "%"}, 2, floor_remainder},
    {{"truediv", "IntTrueDiv", "FloatTrueDiv", "/"}, 2, [](Numbers x) -> Scalar { return x[0].real() / x[1].real(); }},
    {{"pow", "Pow", "PowByNatural", "FloatPow", "**"}, 2, power_of},
    {{"sym_max", "Max", "max"}, 2, arithmetic<SizeOp::max, decltype(std::ranges::max)>},
    {{"sym_min", "Min", "min"}, 2, arithmetic<SizeOp::min, decltype(std::ranges::min)>},
    {{"eq", "=="}, 2, comparison<std::equal_to<>>},
    {{"ne", "!="}, 2, comparison<std::not_equal_to<>>},
    {{"lt", "<"}, 2, comparison<std::less<>>},
    {{"le", "<="}, 2, comparison<std::less_equal<>>},
    {{"gt", ">"}, 2, comparison<std::greater<>>},
    {{"ge", ">="}, 2, comparison<std::greater_equal<>>},
    {{"and_"}, 2, [](Numbers x) -> Scalar { return as_size(x[0]) & as_size(x[1]); }},
    {{"or_"}, 2, [](Numbers x) -> Scalar { return as_size(x[0]) | as_size(x[1]); }},
    {{"and"}, 2, [](Numbers x) -> Scalar { return is_nonzero(x[0]) && is_nonzero(x[1]); }},
    {{"or"}, 2, [](Numbers x) -> Scalar { return is_nonzero(x[0]) || is_nonzero(x[1]); }},
    {{"sym_not", "not_", "not"}, 1, [](Numbers x) -> Scalar { return !is_nonzero(x[0]); }},
    {{"sym_ite"}, 3, [](Numbers x) { return is_nonzero(x[0]) ? x[1] : x[2]; }},
    {{"neg"}, 1, negated},
    {{"pos", "Integer"}, 1, [](Numbers x) { return x[0]; }},
    {{"abs"}, 1, [](Numbers x) { return x[0].real() < 0 ? negated(x) : x[0]; }},
    {{"sym_float", "ToFloat", "float"}, 1, [](Numbers x) -> Scalar { return x[0].real(); }},
    {{"sym_int", "trunc", "TruncToInt", "int"}, 1, [](Numbers x) { return rounded(x[0], std::trunc); }},
    {{"floor", "FloorToInt"}, 1, [](Numbers x) { return rounded(x[0], std::floor); }},
    {{"ceil", "CeilToInt"}, 1, [](Numbers x) { return rounded(x[0], std::ceil); }},
    {{"round", "RoundToInt"}, 1, [](Numbers x) { return rounded(x[0], std::nearbyint); }},
    {{"sym_sqrt", "_sym_sqrt", "sqrt"}, 1, [](Numbers x) -> Scalar { return std::sqrt(x[0].real()); }},
});

}  // namespace

const NumberFunction* NumberFunction::called(std::string_view name) {
  if (name.empty()) return nullptr;
  const auto has_it = [&](const NumberFunction& each) { return std::ranges::count(each.names, name) > 0; };
  const auto* found = std::ranges::find_if(number_functions, has_it);
  return found != number_functions.end() ? found : nullptr;
}

Scalar NumberFunction::operator()(std::vector<Scalar> x) const {
  while (operands == 2 && x.size() > 2) {
    const Scalar last_two = compute(std::span(x).last(2));
    x.pop_back();
    x.back() = last_two;
  }
  require(x.size() == operands, "it takes {} numbers, not {}", operands, x.size());
  return compute(x);
}

SymInt as_size(Scalar number) {
  if (number.is_integer()) return number.size();
  const double real = number.real();
  require(std::trunc(real) == real && std::abs(real) < 0x1p63, "{} is no whole number", real);
  return number.integer();
}

bool is_nonzero(Scalar number) { return number.is_integer() ? number.size() != 0 : number.real() != 0; }

}  // namespace kiln::detail::pt2
