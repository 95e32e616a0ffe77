#include "checks.hpp"

// Added up in 16 bits, a sum of ones stalls at 256 (bf16) or 2,048 (f16), and f16 overflows at 65,504.
namespace kiln::conformance {
namespace {

Arrays as_dtype(Arrays arrays, DType dtype) {
  for (TensorData& array : arrays) array = is_float(array.dtype()) ? array.cast(dtype) : array;
  return arrays;
}

/// The result and the gradients are those of f64 but for a few roundings.
void check_long_sums(const AnyOp& op, const Arrays& given) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    INFO(to_string(op) << " in " << to_string(dtype));
    const double tolerance = dtype == DType::f16 ? 0x1p-8 : 0x1p-5;
    const Arrays narrow = as_dtype(given, dtype);
    const Arrays wide = as_dtype(narrow, DType::f64);
    const TensorData y = subject::run(op, wide)[0];
    check_close(subject::run(op, narrow)[0], y.cast(dtype), tolerance);
    const TensorData ones = Grid(y.shape(), 1);
    const Arrays expected = subject::gradients(op, wide, ones, Form::owned);
    const Arrays found = subject::gradients(op, narrow, ones.cast(dtype), Form::owned);
    for (std::size_t i = 0; i < found.size(); ++i) {
      INFO("the gradient of input " << i);
      check_close(found[i], as_dtype(expected, dtype)[i], tolerance, 1);
    }
  }
}

constexpr std::int64_t many = 3000;

}  // namespace

TEST_CASE("16-bit floats are summed in f32 by index ops", "[half]") {
  Dice dice;
  const TensorData first_row = Grid(Shape{many}).as(DType::i64);
  check_long_sums(op::IndexSelect{0}, {dice.uniform({2, 9}, 1, 2), first_row});
  check_long_sums(op::Gather{0}, {dice.uniform({2}, 1, 2), first_row});
  check_long_sums(op::IndexAdd{0}, {Grid(Shape{2, 3}), first_row, dice.uniform({many, 3}, 1, 2)});
  check_long_sums(op::ScatterAdd{0}, {Grid(Shape{2}), first_row, dice.uniform({many}, 1, 2)});
}

TEST_CASE("16-bit floats are summed in f32 by reductions, products and convs", "[half]") {
  Dice dice;
  const auto positive = [&](const Shape& shape) { return dice.uniform(shape, 1, 2); };
  check_long_sums(op::Reduce{ReduceKind::sum, {0}}, {positive({many, 3})});
  check_long_sums(op::Reduce{ReduceKind::mean}, {dice.uniform({many}, 100, 200)});
  check_long_sums(op::Reduce{ReduceKind::max}, {Grid(Shape{70'000}, 1)});
  check_long_sums(op::Cumsum{0}, {positive({many, 2})});
  check_long_sums(op::Binary{BinaryKind::mul}, {positive({many, 2}), positive({2})});
  check_long_sums(op::MatrixProduct{}, {positive({2, many}), positive({many, 3})});
  check_long_sums(op::MatrixProduct{}, {positive({2, 2, many}), positive({2, many, 1})});
  check_long_sums(op::Linear{}, {positive({many, 2}), positive({3, 2}), positive({3})});
  check_long_sums(op::Conv<1>{}, {positive({many, 1, 3}), positive({2, 1, 3}), positive({2})});
}

TEST_CASE("16-bit floats are summed in f32 by pools and resampling", "[half]") {
  Dice dice;
  const TensorData long_line = dice.uniform({1, 2, many}, 100, 200);
  const TensorData short_line = dice.uniform({1, 2, 2}, 1, 2);
  check_long_sums(op::AvgPool<1>{{many}}, {long_line});
  check_long_sums(op::AvgPool<1>{{.kernel_size = 600, .stride = 1}}, {long_line.crop({0, 0, 0}, {1, 1, 1200})});
  check_long_sums(op::AvgPool<3>{{15}}, {dice.uniform({1, 1, 15, 15, 15}, 100, 200)});
  check_long_sums(op::AdaptiveAvgPool<1>{{2}}, {long_line});
  check_long_sums(op::AdaptiveAvgPool<1>{{many}}, {short_line});
  check_long_sums(op::AdaptiveMaxPool<1>{{many}}, {short_line});
  Grid peak(Shape{1, 1, 1200});
  peak[{0, 0, 600}] = 1;
  check_long_sums(op::MaxPool<1>{{.kernel_size = 601, .stride = 1}}, {peak});
  check_long_sums(op::Interpolate<1>{{.scale_factor = 4096}}, {short_line});
  check_long_sums(op::Interpolate<1>{{.scale_factor = 4096, .mode = InterpolateMode::linear}}, {short_line});
  check_long_sums(op::Pad<1>{{.padding = many, .mode = PadMode::replicate}}, {short_line});
}

TEST_CASE("a 16-bit loss is finite if its mean is", "[half]") {
  Grid outlier(Shape{1000});
  outlier[{0}] = 1000;
  for (const PointLossKind kind : {PointLossKind::mse_loss, PointLossKind::huber_loss, PointLossKind::l1_loss})
    check_long_sums(op::PointLoss{.kind = kind, .delta = 500}, {outlier, Grid(Shape{1000})});
  check_long_sums(op::CrossEntropy{}, {Grid(Shape{70'000, 2}, 1), Grid(Shape{70'000}).as(DType::i64)});
}

}  // namespace kiln::conformance
