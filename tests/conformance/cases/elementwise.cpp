#include <cmath>
#include <numbers>

#include "checks.hpp"

namespace kiln::conformance {
namespace {

using Formula = double (*)(double);

Grid mapped(const Grid& x, const std::function<double(double)>& formula) {
  return Grid::of(x.shape(), [&](const Dims& at) { return formula(x[at]); });
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double sign_of(double x) { return x > 0 ? 1 : x < 0 ? -1 : 0; }

/// Long enough for whole vectors and a rest.
const Shape odd_shape{2, 3, 7};

}  // namespace

TEST_CASE("unary functions match the C library's", "[elementwise]") {
  using enum UnaryKind;
  Dice dice;
  const std::vector<std::pair<UnaryKind, Formula>> formulas{{neg, [](double x) { return -x; }},
                                                            {abs, std::fabs},
                                                            {sign, sign_of},
                                                            {exp, std::exp},
                                                            {expm1, std::expm1},
                                                            {log, std::log},
                                                            {log1p, std::log1p},
                                                            {sqrt, std::sqrt},
                                                            {rsqrt, [](double x) { return 1 / std::sqrt(x); }},
                                                            {sin, std::sin},
                                                            {cos, std::cos},
                                                            {tan, std::tan},
                                                            {tanh, std::tanh},
                                                            {sigmoid, logistic},
                                                            {erf, std::erf},
                                                            {floor, std::floor},
                                                            {ceil, std::ceil},
                                                            {round, std::nearbyint}};
  for (const auto& [kind, formula] : formulas) {
    const Grid x = dice.uniform(odd_shape, std::isnan(formula(-2)) ? 0.1 : -1.3, 1.3);
    check_op(op::Unary{kind}, {x}, {mapped(x, formula)});
    for (const double special : {0.0, -1.0, -2.5, 0.5, 80.0, -200.0, 1e-30, inf, -inf, nan}) {
      check_values(op::Unary{kind}, {reals({special}, {})}, {reals({formula(special)}, {})});
    }
  }
  check_values(op::Unary{abs}, {integers({-3, 4})}, {integers({3, 4})});
  check_values(op::Unary{logical_not}, {integers({0, 1}).cast(DType::boolean)},
               {integers({1, 0}).cast(DType::boolean)});
  check_refusal(op::Unary{exp}, {integers({1})}, {"exp", "i64", "floats"});
}

TEST_CASE("activations match their formulas", "[elementwise]") {
  using enum ActivationKind;
  Dice dice;
  const std::vector<std::pair<AnyOp, Formula>> formulas{
      {op::Activation{relu}, [](double x) { return x < 0 ? 0 : x; }},
      {op::Activation{leaky_relu, 0.2}, [](double x) { return x < 0 ? 0.2 * x : x; }},
      {op::Activation{elu, 1.5}, [](double x) { return x < 0 ? 1.5 * std::expm1(x) : x; }},
      {op::Activation{gelu}, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {op::Activation{silu}, [](double x) { return x * logistic(x); }},
      {op::Activation{softplus}, [](double x) { return std::log1p(std::exp(x)); }},
      {op::Hardtanh{-0.5, 2}, [](double x) { return std::clamp(x, -0.5, 2.0); }},
      {op::GeluTanh{},
       [](double x) { return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2; }}};
  for (const auto& [activation, formula] : formulas) {
    const Grid x = dice.uniform(odd_shape, -4, 4);
    check_op(activation, {x}, {mapped(x, formula)});
    check_gradients(activation, {reals({-100, 100})});
    const Grid far = reals({-100, 21, 100, nan});
    check_values(activation, {far}, {mapped(far, formula)});
  }
  check_slope(op::Activation{relu}, {reals({-1, 0, 2, inf})}, reals({0, 0, 1, 1}));
  check_slope(op::Activation{softplus}, {reals({0})}, reals({0.5}));
  check_values(op::Hardtanh{0, 6}, {reals({-inf, inf})}, {reals({0, 6})});
  check_slope(op::Hardtanh{0, 6}, {reals({-1, 0, 3, 6, 7})}, reals({0, 0, 1, 0, 0}));
  check_refusal(op::Hardtanh{2, 1}, {reals({0})}, {"hardtanh", "above"});
}

TEST_CASE("binary ops broadcast on both sides", "[elementwise]") {
  using enum BinaryKind;
  Dice dice;
  const std::vector<std::pair<BinaryKind, std::function<double(double, double)>>> formulas{
      {add, std::plus()},
      {sub, std::minus()},
      {mul, std::multiplies()},
      {div, std::divides()},
      {pow, [](double a, double b) { return std::pow(a, b); }},
      {maximum, [](double a, double b) { return std::max(a, b); }},
      {minimum, [](double a, double b) { return std::min(a, b); }}};
  const std::vector<std::array<Shape, 3>> shapes{
      {odd_shape, odd_shape, odd_shape}, {Shape{2, 1}, {1, 3}, {2, 3}}, {Shape{}, odd_shape, odd_shape},
      {odd_shape, {3, 1}, odd_shape},    {Shape{0}, {1}, {0}},          {Shape{}, {}, {}}};
  for (const auto& [left, right, result] : shapes) {
    const Grid a = dice.uniform(left, 0.5, 2);
    const Grid b = dice.uniform(right, 0.5, 2);
    for (const auto& [kind, formula] : formulas) {
      check_op(op::Binary{kind}, {a, b},
               {Grid::of(result, [&](const Dims& at) { return formula(a.broadcast(at), b.broadcast(at)); })});
    }
    const Grid less = Grid::of(result, [&](const Dims& at) { return a.broadcast(at) < b.broadcast(at); });
    check_values(op::Compare{CompareKind::lt}, {a, b}, {less.as(DType::boolean)});
    check_op(op::Where{}, {less.as(DType::boolean), a, b}, subject::run(op::Binary{minimum}, {a, b}));
  }
  check_op(op::AddScaled{-2}, {reals({1, 2}), reals({3, 5})}, {reals({-5, -8})});
  check_refusal(op::Binary{add}, {Grid({2, 3}), Grid({4})}, {"add", "[2, 3]", "[4]"});
  check_refusal(op::Binary{mul}, {reals({1}), reals({1}).cast(DType::f32)}, {"mul", "f32", "f64"});
}

TEST_CASE("binary ops treat NaN, ties and zero as PyTorch does", "[elementwise]") {
  const Arrays operands{reals({nan, 1, 2, 3}), reals({1, nan, 2, 0})};
  check_values(op::Binary{BinaryKind::maximum}, operands, {reals({nan, nan, 2, 3})});
  check_values(op::Binary{BinaryKind::minimum}, operands, {reals({nan, nan, 2, 0})});
  check_slope(op::Binary{BinaryKind::maximum}, {reals({1, 2, 3}), reals({2, 2, 2})}, reals({0, 0.5, 1}));
  check_slope(op::Binary{BinaryKind::pow}, {reals({0, 0, -2}), reals({0, 2, 3})}, reals({0, 0, 12}));
  using enum CompareKind;
  for (const auto& [kind, holds] : {std::pair(eq, integers({0, 0, 1, 0})),
                                    {ne, integers({1, 1, 0, 1})},
                                    {le, integers({0, 0, 1, 0})},
                                    {gt, integers({0, 0, 0, 1})},
                                    {ge, integers({0, 0, 1, 1})}}) {
    check_values(op::Compare{kind}, operands, {holds.cast(DType::boolean)});
  }
}

TEST_CASE("integers are exact, and divide as in Python", "[elementwise]") {
  constexpr std::int64_t huge = (std::int64_t{1} << 60) + 1;
  check_values(op::Binary{BinaryKind::add}, {integers({huge}), integers({2})}, {integers({huge + 2})});
  check_values(op::Full{{1}, huge, DType::i64}, {}, {integers({huge})});
  const Arrays operands{integers({7, -7, 7, -7}), integers({2, 2, -2, -2})};
  check_values(op::Binary{BinaryKind::floor_divide}, operands, {integers({3, -4, -4, 3})});
  check_values(op::Binary{BinaryKind::remainder}, operands, {integers({1, 1, -1, -1})});
  if (default_device() == Device::cpu())
    check_refusal(op::Binary{BinaryKind::remainder}, {integers({1}), integers({0})}, {"remainder", "0"});
  const Arrays masks{integers({0, 0, 1, 1}).cast(DType::boolean), integers({0, 1, 0, 1}).cast(DType::boolean)};
  check_values(op::Binary{BinaryKind::logical_and}, masks, {integers({0, 0, 0, 1}).cast(DType::boolean)});
  check_values(op::Binary{BinaryKind::logical_or}, masks, {integers({0, 1, 1, 1}).cast(DType::boolean)});
}

TEST_CASE("every dtype is stored and converted", "[elementwise]") {
  const TensorData values = reals({0, 1, 2.75, 100}, {2, 2});
  for (const std::string_view from : names_of(DType{})) {
    for (const std::string_view to : names_of(DType{})) {
      const TensorData source = values.cast(parse_enum<DType>(from));
      CHECK(subject::run(op::Cast{parse_enum<DType>(to)}, {source}, Form::transposed)[0] ==
            source.cast(parse_enum<DType>(to)));
    }
  }
  check_close(subject::gradients(op::Cast{DType::f32}, {values}, values.cast(DType::f32), Form::owned)[0], values);
  check_values(op::Full{{1}, 1e300}, {}, {reals({inf}).cast(DType::f32)});
  check_refusal(op::Full{{}, 300, DType::u8}, {}, {"u8", "300"});
}

TEST_CASE("16-bit floats compute, with 16-bit accuracy", "[elementwise]") {
  Dice dice;
  const TensorData image = dice.normal({2, 4, 6, 6});
  const TensorData channels = dice.normal({4});
  const std::vector<std::pair<AnyOp, Arrays>> calls{
      {op::Binary{BinaryKind::mul}, {image, image}},
      {op::Activation{ActivationKind::gelu}, {image}},
      {op::Softmax{}, {image}},
      {op::Reduce{ReduceKind::mean}, {image}},
      {op::MatrixProduct{}, {image, image}},
      {op::Conv<2>{}, {image, dice.normal({3, 4, 3, 3})}},
      {op::MaxPool<2>{{2}}, {image}},
      {op::AvgPool<2>{{2}}, {image}},
      {op::Norm{}, {image, channels, channels}},
      {op::Norm{NormKind::group_norm, 1e-5, 2}, {image, channels, channels}},
      {op::CrossEntropy{}, {image, dice.indices({2, 6, 6}, 4)}}};
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const auto& [op, inputs] : calls) {
      INFO(to_string(op) << " in " << to_string(dtype));
      Arrays narrow;
      Arrays wide;
      for (const TensorData& input : inputs) {
        narrow.push_back(is_float(input.dtype()) ? input.cast(dtype) : input);
        wide.push_back(narrow.back().cast(input.dtype()));
      }
      const TensorData y = subject::run(op, narrow)[0];
      check_close(y, subject::run(op, wide)[0].cast(dtype), 0.03);
      const TensorData seed = dice.normal(y.shape()).cast(dtype);
      check_close(subject::gradients(op, narrow, seed, Form::owned)[0],
                  subject::gradients(op, wide, seed.cast(DType::f64), Form::owned)[0].cast(dtype), 0.06);
    }
  }
}

}  // namespace kiln::conformance
